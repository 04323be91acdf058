"""The `weights` recipe on language models: tiny ones of the real architectures, with the real vocabularies."""

import json
import runpy
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import transformers

import evoray
from evoray.engine.lifecycle import resolve
from evoray.engine.specs import read_spec
from evoray.evaluators.language_model.hosting import LanguageModelHost, distinct_beginnings
from evoray.evaluators.language_model.task import tasks_of
from evoray.methods.adapter import definition
from evoray.methods.common.weight_archive import ROW_COST
from evoray.report.progress import Progress
from evoray.runtime.cluster import connected
from evoray.storage.folder import read_journal
from evoray.weights import answer_losses
from evoray.weights.adapters.founders import layout_of
from evoray.weights.problem import Plan
from tests.support import CHAT, T5, arguments, completion, last_turn, outcome, tickets
from tests.weights.support import flat, saved, tiny_generator

KINDS = ("t5", "llama")
LIMIT = {"validation": 16, "test": 16}
SMALL = {"data.path": "recipe:tickets", "data.limit": LIMIT, "generations": 2, "precision": "fp32", "actors": 1}
STEPS = {"es": {"steps": 6, "batch_size": 8}}
ADAM = {"adam_steps": 12, "training": {"batch_size": 16, "learning_rate": 0.02}}


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    folder, read = tmp_path_factory.mktemp("bases"), transformers.AutoTokenizer.from_pretrained
    return {
        kind: saved(tiny_generator(kind), folder / kind, read(name)) for kind, name in (("t5", T5), ("llama", CHAT))
    }


@pytest.fixture(scope="module")
def shared_ray():
    with connected(None):
        yield


def host_of(name, steps=STEPS, **overrides):
    spec, sets = resolve(read_spec("weights", SMALL | steps | {"model.name": name} | overrides), Progress(quiet=True))
    return LanguageModelHost(spec, tasks_of(spec, sets), layout_of(name, [], spec.rank))


def child_of(host, parent, leads=None, seed=0):
    """`leads` grades a step's replies."""
    plan, given = Plan(["a", "b"], seed, rate=1.0, aim={"accuracy": 1}, round=int(bool(host.spec.adam_steps))), []
    while True:
        question, *layers = host.make(plan, [parent, parent], given)
        if not question:
            return layers
        given.append(leads(question))


def adapter(kind, base, folder, seed, **settings):
    model = tiny_generator(kind)
    model.name_or_path, targets = base, ["q", "v"] if kind == "t5" else ["q_proj", "down_proj"]
    torch.manual_seed(seed)
    config = peft.LoraConfig(**{"r": 2 + seed, "target_modules": targets, "init_lora_weights": False} | settings)
    return saved(peft.get_peft_model(model, config), folder)


def accuracy_of(export):
    send, data = runpy.run_path(str(export / "send.py"))["send"], tickets(**LIMIT)
    return np.mean([send(row) == row[data.target] for row in data.splits["test"]])


@pytest.mark.long
@pytest.mark.parametrize("steps", [{"es": {"steps": 16, "batch_size": 32}}, ADAM], ids=["es", "adam"])
@pytest.mark.parametrize(("kind", "fast"), [("t5", True), ("t5", False), ("llama", True), ("llama", False)])
def test_steps_raise_the_true_labels_probability_through_the_adapter_alone(bases, kind, fast, steps):
    host = host_of(bases[kind], steps, fast_paths=fast)
    blank, rows = list(host.model.genes.read()), host.tasks[""].data.splits["train"]

    def loss(weights):
        [answered], _ = host.answer(weights, {"": rows})
        table = torch.tensor([list(each.logprobs.values()) for each in answered.replies]).log_softmax(dim=1)
        return -np.mean(
            [each[host.tasks[""].data.labels.index(r["team"])] for each, r in zip(table, rows, strict=True)]
        )

    before = loss(blank)
    assert loss(child_of(host, blank)) < before - 0.02 and loss(blank) == before


@pytest.mark.long
@pytest.mark.parametrize(("kind", "fast"), [("t5", True), ("t5", False), ("llama", True), ("llama", False)])
def test_steps_raise_a_reward_of_the_written_text_through_the_last_block_alone(bases, kind, fast):
    settings = {"model.max_tokens": 4, "es.steps": 16, "es.batch_size": 16}
    host = host_of(bases[kind], scoring="generate", fast_paths=fast, **settings)
    blank = list(host.model.genes.read())

    def lengths(answered):
        return np.array([len(each.text) for each in answered.replies])

    for sign in (1, -1):
        child = child_of(host, blank, lambda asked: sign * np.sign(np.subtract(*lengths(asked).reshape(2, -1))))  # noqa: B023
        before, after = (
            lengths(host.answer(each, {"": host.tasks[""].data.splits["test"][:8]})[0][0]).mean()
            for each in (blank, child)
        )
        assert sign * (after - before) > 2
    assert [bool(each.lora_B.any()) for each in host.model.adapters.values()][-2:] == [False, True]


@pytest.mark.parametrize("reward", [{"scoring": "generate", "model.max_tokens": 3}, {"objectives": ["operator:ne"]}])
@pytest.mark.parametrize("kind", KINDS)
def test_steps_that_break_off_are_taken_again_to_the_same_child(bases, kind, reward):
    host, asked = host_of(bases[kind], **reward), []
    blank = list(host.model.genes.read())

    def leads(question, breaks=False):
        asked.append(question)
        if breaks and len(asked) % 4 == 0:
            host._paused = None
        return np.sign(0.5 + np.subtract(*np.reshape([len(each.text) for each in question.replies], (2, -1)))).tolist()

    whole, broken = child_of(host, blank, leads), child_of(host, blank, lambda question: leads(question, breaks=True))
    assert asked[:6] == asked[6:] and np.array_equal(flat(whole), flat(broken))
    assert host.answer(whole, {})[1] > 0 and asked[0].rows[:8] == asked[0].rows[8:]


@pytest.mark.parametrize(("kind", "room"), [("t5", 2**30), ("llama", 2**30), ("llama", 2**24)])
def test_the_loss_and_its_gradient_are_those_of_each_answer_alone_however_they_are_batched(
    bases, kind, room, monkeypatch
):
    monkeypatch.setattr(answer_losses, "TRAINING_BYTES", room)
    host = host_of(bases[kind], ADAM)
    model, rows = host.model.model, [((5, 6, 7, 8), (9, 1), 1), ((7, 5), (8, 9, 6, 1), 3), ((6, 6, 9), (1,), 1)]
    host.model.draw_inputs(np.random.default_rng(0))
    # Checkpointing is on only while a model trains, and this Llama has no dropout.
    model.train(kind == "llama")
    assert (host._room < answer_losses.FEWEST_TOKENS) == (room < 2**30)

    def alone(prompt, answer, weight):
        labels = answer if kind == "t5" else (*[-100] * len(prompt), *answer)
        tokens = prompt if kind == "t5" else prompt + answer
        return weight * len(answer) / 7 * model(torch.tensor([tokens]), labels=torch.tensor([labels])).loss

    examples, up = [answer_losses.Example(*each) for each in rows], next(iter(host.model.adapters.values())).lora_B
    ours, theirs = sum(answer_losses.answer_losses(host.model, examples, {}, 12)), sum(alone(*each) for each in rows)
    assert torch.allclose(ours, theirs, atol=1e-4)
    assert torch.allclose(*(torch.autograd.grad(each, up)[0] for each in (ours, theirs)), atol=1e-4)
    assert sum(answer_losses.answer_losses(host.model, examples[:1], {9: 5.0}, 12)) < 3.5 * alone(*rows[0]) - 1


@pytest.mark.long
@pytest.mark.parametrize(("kind", "reward"), [("t5", "f1"), ("llama", "rewards:same")])
def test_the_default_takes_gradient_steps_and_goes_on_with_es_where_those_do_not_raise_the_reward(
    bases, kind, reward, shared_ray, tmp_path, monkeypatch
):
    (tmp_path / "rewards.py").write_text("def same(answer, row):\n    return 0.5\n")
    monkeypatch.syspath_prepend(tmp_path)
    settings = SMALL | {"model.name": bases[kind], "objectives": reward, "generations": 3, "adam_steps": 2}
    if kind == "llama":
        settings |= {"scoring": "generate", "model.max_tokens": 2, "strategy": "adam", "es.steps": 2}
    result = evoray.run("weights", settings, out=tmp_path / "run")
    _, *generations = read_journal(tmp_path / "run").generations()
    assert [Plan.of(each.children[0].genome).round for each in generations] == [1, 2, 3 if kind == "t5" else 0]
    assert generations[0].children[-1].operator == "soup" and result.best.test


def test_a_label_is_known_by_its_shortest_beginning_that_no_other_has():
    assert distinct_beginnings([(5, 6, 1), (5, 7, 8, 1), (9, 1), (5, 1)]) == [(5, 6), (5, 7), (9,), (5, 1)]


@pytest.mark.long
@pytest.mark.parametrize("kind", KINDS)
def test_a_run_exports_an_adapter_that_peft_loads_and_a_whole_model_with_the_same_logits(
    bases, kind, shared_ray, cli, tmp_path
):
    result = evoray.run("weights", SMALL | {"model.name": bases[kind], "es.steps": 16}, out=tmp_path / "run")
    member = max(result.front, key=lambda each: each.generation)
    evoray.export(tmp_path / "run", to=tmp_path / "adapter", member=member.id)
    assert cli("export", tmp_path / "run", "--to", tmp_path / "whole", "--member", member.id, "--merged").exit_code == 0
    assert member.generation and (tmp_path / "adapter/adapter_model.safetensors").stat().st_size < 10_000
    ids = torch.tensor([[5, 6, 7]])
    inputs = {"input_ids": ids} | ({"decoder_input_ids": ids} if kind == "t5" else {})
    load = type(tiny_generator(kind)).from_pretrained
    models = (
        load(bases[kind]),
        peft.PeftModel.from_pretrained(load(bases[kind]), tmp_path / "adapter"),
        load(tmp_path / "whole"),
    )
    base, adapted, whole = (each(**inputs).logits for each in models)
    assert torch.allclose(adapted, whole, atol=1e-4) and not torch.allclose(adapted, base, atol=1e-3)
    assert accuracy_of(tmp_path / "adapter") == accuracy_of(tmp_path / "whole") == member.test["accuracy"]
    again = evoray.evaluate(tmp_path / "run", {"data.path": "recipe:tickets", "data.limit.test": 8})
    assert again.best.test["accuracy"] >= 0 and again.rows["test"] == 8


@pytest.mark.long
def test_a_judge_and_the_users_function_reward_written_text_and_a_resume_pays_for_nothing_twice(
    bases, endpoint, shared_ray, tmp_path, monkeypatch
):
    (tmp_path / "lengths.py").write_text("def short(answer, row):\n    return 1 / (1 + len(answer))\n")
    monkeypatch.syspath_prepend(tmp_path)
    endpoint.answer = lambda body: completion(str(1 + len(last_turn(body)) % 5))
    settings = SMALL | {"model": {"name": bases["llama"], "max_tokens": 3}, "scoring": "generate", "population": 2}
    settings |= {"es": {"steps": 2, "batch_size": 4}, "objectives": ["kind", "lengths:short", "drift"]}
    settings |= {"rubrics": {"kind": "It is kind."}, "judge": {"name": "mock", "base_url": endpoint.url}}
    unbroken = evoray.run("weights", settings, out=tmp_path / "unbroken")
    paid = len(endpoint.calls)
    assert paid > unbroken.usage.calls - 2 > 32 and {"kind", "lengths:short", "drift"} <= unbroken.best.test.keys()
    # The room that a budget keeps for the test goes by one rating a row, however many the steps take.
    assert read_journal(tmp_path / "unbroken").fact(ROW_COST)["calls"] == pytest.approx(1, abs=0.1)
    evoray.run("weights", settings | {"generations": 1}, out=tmp_path / "run")
    assert outcome(evoray.resume(tmp_path / "run", {"generations": 2})) == outcome(unbroken)
    asked = [last_turn(body) for body in endpoint.calls[paid:] if "Rubric" in last_turn(body)]
    assert len(set(asked)) == len(asked)


@pytest.mark.long
@pytest.mark.parametrize("kind", ["t5 adapters", "llama adapters", "llama models"])
def test_founders_are_merged_over_two_tasks_and_each_is_scored_as_peft_or_transformers_has_it(
    bases, kind, shared_ray, tmp_path
):
    kind, form = kind.split()
    if form == "adapters":
        founders = [
            adapter(kind, bases[kind], tmp_path / f"expert{seed}", seed, use_rslora=bool(seed)) for seed in range(2)
        ]
        second = peft.PeftModel.from_pretrained(tiny_generator(kind), founders[1]).eval()
    else:
        founders = [saved(second := tiny_generator(kind, seed).eval(), tmp_path / f"expert{seed}") for seed in (1, 2)]
    moods = {"path": "recipe:feelings/posts", "instructions": "Name the feeling."}
    settings = SMALL | {
        "data.path": None,
        "data.sets": {"teams": "recipe:tickets", "moods": moods},
        "founders": founders,
    }
    settings |= {
        "population": 4,
        "generations": 1,
        "fitness_rows": 8,
        "model.name": bases[kind] if form == "models" else None,
    }
    result = evoray.run("weights", settings, out=tmp_path / "run")
    assert {"average", "task arithmetic", "ties"} < result.baselines.keys() and result.best.path is None
    assert [each.name for each in result.objectives] == ["teams", "moods"]
    if kind == "t5":
        with pytest.raises(evoray.InputError, match=r"data\.set is missing.*teams.*moods"):
            evoray.evaluate(tmp_path / "run", {"data.path": moods["path"]})
        with pytest.raises(evoray.InputError, match="no set 'mood'"):
            evoray.evaluate(tmp_path / "run", {"data.path": moods["path"], "data.set": "mood"})
        rows = read_journal(tmp_path / "run").sets()["moods"]
        (tmp_path / "new.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows.splits["test"]))
        again = evoray.evaluate(tmp_path / "run", {"data.path": tmp_path / "new.jsonl", "data.set": "moods"})
        assert again.best.test["accuracy"] == result.best.test["moods"]
    export = evoray.export(tmp_path / "run", to=tmp_path / "second", member="g0-1", merged=True)
    ids = torch.tensor([[5, 6, 7]])
    inputs = {"input_ids": ids} | ({"decoder_input_ids": ids} if kind == "t5" else {})
    logits = type(tiny_generator(kind)).from_pretrained(export)(**inputs).logits
    assert torch.allclose(logits, second(**inputs).logits, atol=1e-3)
    assert "Name the feeling." in json.loads((export / "prompt-2.json").read_text())["messages"][0]["content"]
    alone = SMALL | {"model.name": str(export), "generations": 0}
    loss = evoray.run("weights", alone, out=tmp_path / "alone").baseline.test["loss"]
    one_set = settings | {"data.path": "recipe:tickets", "data.sets": None, "generations": 0}
    merged = evoray.run("weights", one_set, out=tmp_path / "one")
    assert merged.baselines["g0-1"].test["loss"] == pytest.approx(loss, abs=2e-3)


@pytest.mark.long
def test_start_from_takes_a_prompt_with_its_offsets_and_its_model(bases, shared_ray, tmp_path):
    words = {"genome": {"messages": {"user": "Route {ticket}."}, "words": {"billing": "money"}}, "task": {}}
    bias = {"account": 0, "billing": 1000, "shipping": 0, "technical": 0}
    (tmp_path / "prompt.json").write_text(json.dumps(words | {"model": bases["t5"], "label_bias": bias}))
    result = evoray.run("weights", SMALL | {"start_from": str(tmp_path), "generations": 0}, out=tmp_path / "run")
    prompt = json.loads((evoray.export(tmp_path / "run", to=tmp_path / "export") / "prompt.json").read_text())
    assert result.baseline.test["accuracy"] == 0.25 and result.baseline.test["loss"] > 700
    assert (prompt["messages"], prompt["label_bias"], prompt["model"]) == (
        [{"role": "user", "content": "Route {ticket}."}],
        bias,
        bases["t5"],
    )
    assert prompt["label_words"]["billing"] == "money"
    with pytest.raises(evoray.InputError, match="this is a model's export"):
        evoray.run("weights", SMALL | {"start_from": str(tmp_path / "export")}, out=tmp_path / "again")


def test_the_memory_plan_fits_a_population_beside_a_model_of_seven_billion_weights_on_24_gib(cli, tmp_path):
    config = transformers.LlamaConfig(architectures=["LlamaForCausalLM"])
    settings = {"data.path": "recipe:tickets", "model.name": saved(config, tmp_path), "precision": "bf16"}
    ran = cli("run", "weights", *arguments(settings | {"population": 64, "ray.gpu_memory": 24}), "--dry-run")
    assert "1 actor, each" in ran.stderr and "64 individuals: each an adapter of 44.2 MiB" in ran.stderr


def test_the_memory_plan_of_a_merge_has_room_for_the_merged_embeddings(tmp_path, tokenizer):
    config = transformers.LlamaConfig(architectures=["LlamaForCausalLM"], vocab_size=150_000, num_hidden_layers=1)
    base, *founders = (saved(config, tmp_path / name, tokenizer) for name in ("base", "a", "b"))
    settings = {"data.path": "recipe:tickets", "model.name": base, "founders": founders, "strategy": "merge"}
    embeddings = 4 * 150_000 * config.hidden_size
    assert 2 * embeddings < definition.memory(read_spec("weights", settings)).activations < 2.5 * embeddings


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"founders": ["plain"]}, "two or more adapters or fine-tuned models"),
        ({"founders": ["plain", "t5"]}, "does not fit"),
        ({"founders": ["plain", "t5"], "strategy": "es"}, "takes no founders"),
        ({"model.name": "plain"}, "is an adapter"),
        ({"objectives": "acuracy"}, "This task has no 'acuracy'"),
        ({"objectives": ["accuracy", "length"]}, "Give tokens"),
        ({"fitness_rows": 8}, "has no meaning with strategy=adam"),
        ({"model.name": "./typo", "instructions": "Route it."}, "cannot load './typo'"),
        ({"adam_steps": 3, "es.steps": 3}, "adam_steps has no meaning with strategy=es"),
        ({"start_from": "plain"}, "neither a run folder nor an export"),
    ],
)
def test_a_wrong_setting_is_refused_before_ray_starts(bases, cli, tmp_path, monkeypatch, settings, message):
    monkeypatch.setattr("evoray.engine.allocation.connected", lambda *_: pytest.fail("Ray was started"))
    monkeypatch.chdir(tmp_path)
    adapter("llama", bases["llama"], "plain", 0), adapter("t5", bases["t5"], "t5", 0)
    ran = cli("run", "weights", *arguments(SMALL | {"model.name": bases["llama"]} | settings), "--out", "run")
    assert ran.exit_code == 2 and message in ran.stderr and not Path("run").exists()
