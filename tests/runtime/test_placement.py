from dataclasses import replace

import pytest
from numpy.random import default_rng

from evoray.engine.memory_estimate import demand_of
from evoray.engine.specs import definition_of, read_spec
from evoray.errors import InputError
from evoray.runtime.placement import CUDA_CONTEXT, GIB, Demand, Node, Share, place, shares_on
from tests.support import CHAT, ROBERTA, T5

RTX_3090 = Node(cores=16, ram=64 * GIB, gpus=1, gpu_memory=23.5 * GIB)
LAPTOP = Node(cores=8, ram=16 * GIB)


def demand(population, actors="auto", individual=0.5, operator=0):
    return Demand(population, actors, individual * GIB, operator * GIB)


def test_each_individual_of_a_small_population_gets_its_own_share_of_a_gpu():
    assert place(demand(3), [RTX_3090]).reason == "3 actors with 1/3 of a GPU each: one for each individual."


@pytest.mark.parametrize(
    ("asked", "node", "actors", "reason"),
    [
        (demand(100), RTX_3090, 4, "1/4 of a GPU each: enough to keep a GPU busy, and individuals take turns"),
        (demand(100), replace(RTX_3090, gpus=2), 8, "1/4 of a GPU each: enough"),
        (demand(100), replace(RTX_3090, cores=2), 2, "1/2 of a GPU each: enough"),
        (replace(demand(100), runs=2), RTX_3090, 2, "1/4 of a GPU each: enough"),
        (demand(100, individual=7), RTX_3090, 3, "as many as fit in memory"),
        (demand(100), replace(RTX_3090, ram=5 * GIB), 3, "as many as fit in memory"),
        (replace(demand(100), guessed=True), RTX_3090, 23, "as many as fit in memory"),
        (demand(20, actors=20), RTX_3090, 20, "1/20 of a GPU each: actors=20"),
    ],
)
def test_a_gpu_gets_as_many_actors_as_keep_it_busy_and_fit(asked, node, actors, reason):
    placement = place(asked, [node])
    assert placement.actors == actors and reason in placement.reason


@pytest.mark.parametrize(("individual", "servers", "actors"), [(0.48, [], 4), (0.48, [10.5], 4), (3.5, [10.5], 3)])
def test_individuals_divide_what_vllm_leaves_of_24_gb(individual, servers, actors):
    wanted = Demand(20, "auto", individual * GIB, 0, [each * GIB for each in servers])
    placement = place(wanted, [Node(16, 64 * GIB, 1, 24 * GIB)])
    served = [share.gpus * 24 for share in placement.servers]
    assert placement.actors == actors and served == pytest.approx([each + 0.5 for each in servers], abs=0.01)
    assert placement.individual.memory >= individual * GIB
    assert actors * (placement.individual.memory + CUDA_CONTEXT) / GIB + sum(served) == pytest.approx(24, abs=0.05)


def test_a_server_needs_a_gpu_of_the_drivers_node():
    wanted, away = Demand(4, "auto", GIB, 0, [20 * GIB] * 2), Node(16, 64 * GIB, 4, 24 * GIB, here=False)
    with pytest.raises(InputError, match=r"less server\.memory"):
        place(wanted, [away, RTX_3090])
    assert [share.gpus for share in place(wanted, [away, LAPTOP]).servers] == [0, 0]


def test_an_operator_on_the_cpu_keeps_off_a_head_without_cores():
    nodes = [Node(0, 4 * GIB, name="head"), Node(8, 16 * GIB, here=False, name="worker")]
    assert place(demand(4, operator=2), nodes).operator == Share(8, near="worker")


def test_shares_are_as_large_as_they_can_be_because_ray_packs_small_ones_onto_one_gpu():
    assert place(demand(4), [Node(16, 64 * GIB, 2, 23.5 * GIB), LAPTOP]).individual == Share(
        4, gpus=0.5, memory=11.25 * GIB
    )


def test_the_embedded_operator_gets_the_memory_it_needs():
    placement = place(demand(100, operator=10.75), [RTX_3090])
    assert (placement.actors, placement.individual.gpus, placement.operator.gpus) == (4, 0.1303, 0.4788)
    assert place(demand(8, individual=17, operator=2), [RTX_3090]).actors == 1
    assert placement.overlap


@pytest.mark.parametrize(
    ("asked", "actors", "share"),
    [
        (demand(20), 8, Share(1, cpus=1)),
        (demand(2), 2, Share(4, cpus=4)),
        (demand(20, actors=3), 3, Share(2, cpus=2)),
        (demand(20, actors=12), 12, Share(1, cpus=0.5)),
        (demand(20, individual=7), 2, Share(4, cpus=4)),
        (replace(demand(20), cores=2), 4, Share(2, cpus=2)),
        (replace(demand(20, actors=8), cores=2), 8, Share(1, cpus=1)),
    ],
)
def test_without_a_gpu_the_cores_are_shared_out(asked, actors, share):
    placement = place(asked, [LAPTOP])
    assert (placement.actors, placement.individual) == (actors, share)


def test_a_node_of_one_core_leaves_no_core_of_the_others_idle():
    assert place(replace(demand(20), cores=2), [LAPTOP, replace(LAPTOP, cores=1, here=False)]).actors == 9


@pytest.mark.parametrize(("operator", "is_separate"), [(CHAT, False), (T5, True)])
def test_mopo_holds_one_copy_of_a_model_that_is_generator_and_operator(operator, is_separate):
    spec = read_spec("mopo", {"model.name": CHAT, "operator.name": operator, "classifiers": {"posts": ROBERTA}})
    asked = demand_of(spec, definition_of("mopo").hosting.memory(spec))
    assert (bool(asked.operator), "operator" not in spec.hosted_roles()) == (is_separate, is_separate)
    assert place(asked, [replace(LAPTOP, ram=64 * GIB)]).individual.threads == 2


def test_an_operator_on_the_cpu_takes_turns_with_all_cores():
    placement = place(demand(20, operator=2), [LAPTOP])
    assert (placement.operator.threads, placement.overlap) == (8, False)


def test_scoring_that_loads_no_model_gets_no_actor():
    assert place(demand(20, actors=4, individual=0, operator=2), [LAPTOP]).actors == 0


@pytest.mark.parametrize(
    ("asked", "node", "message"),
    [
        (demand(8, actors=40), RTX_3090, r"40.0 GiB of GPU memory, for 40 actors.\nSupply: .*1 GPU with 23.5 GiB"),
        (demand(8, operator=30), RTX_3090, "31.5 GiB of GPU memory, for 1 actor and the embedded operator"),
        (demand(8, individual=20), LAPTOP, "Demand: 20.6 GiB of RAM, for 1 actor.\nSupply: 16.0 GiB of RAM"),
        (demand(8), Node(0, GIB), "0 free"),
    ],
)
def test_what_cannot_fit_is_refused_with_demand_and_supply(asked, node, message):
    with pytest.raises(InputError, match=message):
        place(asked, [node])


@pytest.mark.parametrize("seed", range(50))
def test_a_placement_never_asks_for_more_than_there_is(seed):
    rng = default_rng(seed)
    nodes = [Node(int(rng.integers(1, 17)), 64 * GIB, int(rng.integers(seed % 2 * 3 + 1)), 24 * GIB) for _ in range(3)]
    asked = demand(int(rng.integers(2, 120)), "auto", rng.uniform(0.1, 5), rng.choice([0, 3]))
    placement = place(asked, nodes)
    share = placement.individual
    if gpus := sum(node.gpus for node in nodes):
        beside_operator = int((1 - placement.operator.gpus + 1e-9) / share.gpus)
        assert placement.actors <= (gpus - 1) * int(1 / share.gpus) + beside_operator
        assert asked.individual + CUDA_CONTEXT <= (share.gpus + 1e-4) * 24 * GIB
    else:
        assert share.threads == share.cpus
        assert placement.actors <= sum(node.cores // share.threads for node in nodes)


def test_a_given_number_of_actors_overrides_the_guess_at_what_the_users_code_needs():
    laptop = [Node(2, 16 * GIB)]
    assert place(Demand(64, 64, GIB, 0, guessed=True), laptop).actors == 64
    for demand in (Demand(64, 64, GIB, 0), Demand(999, 999, GIB, 0, guessed=True)):
        with pytest.raises(InputError, match="fewer actors"):
            place(demand, laptop)


def test_the_actors_of_a_prompt_run_are_not_charged_for_the_judge_that_its_operator_hosts():
    spec = {"data.path": "recipe:tickets", "operator.name": CHAT}
    specs = (read_spec("prompt", spec | keys) for keys in ({}, {"rubrics.tidy": "It is tidy."}))
    plain, judged = (demand_of(each, definition_of("prompt").hosting.memory(each)) for each in specs)
    assert judged == plain and judged.operator > 0


def test_a_gpu_that_torch_cannot_use_stops_a_run_that_loads_a_model_and_no_other():
    broken = Node(cores=8, ram=64 * GIB, gpus=1, gpu_fault="The driver is too old.")
    with pytest.raises(InputError, match=r"(?s)The driver is too old.*CUDA_VISIBLE_DEVICES"):
        place(Demand(4, "auto", GIB, 0), [RTX_3090, broken])
    assert place(Demand(4, "auto", GIB, 0, guessed=True), [broken]).actors == 4


def test_a_node_that_joins_gets_as_many_actors_as_its_gpus_and_ram_allow():
    like, demand = Share(1, gpus=0.25, memory=5 * GIB), Demand(20, "auto", 3 * GIB, 0)
    node = replace(RTX_3090, gpus=2, gpu_memory=16 * GIB, name="new")
    assert shares_on(node, like, demand) == [Share(1, gpus=0.25, memory=3.5 * GIB, near="new")] * 8
    assert len(shares_on(replace(node, ram=5 * GIB), like, demand)) == 3
    for unfit in ({"gpu_memory": 12 * GIB}, {"gpu_fault": "No driver."}, {"gpus": 0, "gpu_memory": None}):
        assert shares_on(replace(node, **unfit), like, demand) == []
    assert len(shares_on(Node(cores=5, ram=64 * GIB), Share(2, cpus=2), demand)) == 2


@pytest.mark.parametrize(("server", "actors"), [(23, 4), (20, 4), (10, 6)])
def test_no_gpu_gets_more_than_four_actors_where_a_server_fills_another(server, actors):
    wanted = Demand(20, "auto", 0.48 * GIB, 0, [server * GIB])
    placement = place(wanted, [Node(16, 64 * GIB, 2, 24 * GIB)])
    assert placement.actors == actors and placement.individual.gpus > 1 / 5
