"""Whole searches for weights on real Ray."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest
import ray
import torch
from numpy.random import default_rng
from safetensors.numpy import load_file

import evoray
from evoray.errors import Lost
from evoray.evaluators.weight_store import WeightStore
from evoray.runtime.actors import Pool
from evoray.runtime.cluster import connected
from evoray.runtime.store import store
from evoray.storage.folder import read_journal
from evoray.weights.problem import key_of
from tests.processes import recorded, start, stop_when
from tests.support import EVORAY, arguments, outcome, tickets
from tests.weights.support import MINILM, plain_accuracy, saved, tiny

LIMIT = {"validation": 20, "test": 20}
SMALL = {"data.path": "recipe:tickets", "data.limit": LIMIT, "population": 4, "generations": 6, "precision": "fp32"}


@pytest.fixture
def encoders(tmp_path, tokenizer):
    return [saved(tiny(seed=seed, labels=None), tmp_path / name, tokenizer) for seed, name in enumerate("ab")]


def lost(count):
    """References whose values have gone with the process that stored them."""

    @ray.remote(num_cpus=0)
    class Owner:
        def store(self):
            return store(range(count))

    owner = Owner.remote()
    stored = ray.get(owner.store.remote())
    ray.kill(owner)
    with pytest.raises(Lost):
        for _ in range(100):
            time.sleep(0.1)
            list(stored)
    return stored


@pytest.mark.long
def test_a_head_evolves_for_the_users_function_and_its_export_gives_the_test_score(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from functools import partial\n"
        "def weighted(team, truth, said):\n    return ((truth == said) * (1 + (truth == team))).mean()\n"
        "billing = partial(weighted, 'billing')"
    )
    settings = SMALL | {"model.name": MINILM, "objectives": ["mine:billing", "accuracy"]}
    command = [Path(EVORAY[0]).with_name("evoray"), "run", "weights", *arguments(settings), "--out", "run"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    beginnings = " ".join(dict.fromkeys(line.split()[0] for line in ran.stderr.splitlines()))
    assert beginnings == "Data: Labels Start: Search: Preparing Evolving Placement: generation Scoring"
    folder, result = tmp_path / "run", evoray.load(tmp_path / "run")
    member = json.loads((folder / "result.json").read_text())["front"][0]
    assert "text" not in member and member["test"]["mine:billing"] > member["test"]["accuracy"] > 0.7
    assert sum(each.stat().st_size for each in (folder / member["path"]).iterdir()) < 10_000
    assert cli("export", folder, "--to", tmp_path / "model").exit_code == 0
    assert plain_accuracy(tmp_path / "model", tickets(**LIMIT)) == result.best.test["accuracy"]
    for wrong, message in (
        (["--to", tmp_path / "model"], "already exists"),
        (["--to", "x", "--member", "g9"], "It has g"),
    ):
        assert message in cli("export", folder, *wrong).stderr


@pytest.mark.long
def test_two_classifiers_are_merged_into_a_front_beside_their_average(tmp_path, tokenizer):
    founders = [
        saved(tiny("distilbert", seed, hidden_dim=32), tmp_path / name, tokenizer) for seed, name in enumerate("ab")
    ]
    sets = {"few": {"path": "recipe:tickets", "limit.test": 8}, "more": "recipe:tickets"}
    settings = SMALL | {"data.path": None, "data.sets": sets, "founders": founders, "adam_steps": 1}
    result = evoray.run("weights", settings, out=tmp_path / "run")
    assert [each.name for each in result.objectives] == ["few", "more"] and result.rows["test"] == 28
    assert result.baselines["average"].ancestry == {"a": 0.5, "b": 0.5}
    assert result.baselines["g0-1"].test["more"] == plain_accuracy(founders[1], tickets(**LIMIT))
    assert all(
        result.front[0].validation["accuracy"] >= each.validation["accuracy"] for each in result.baselines.values()
    )
    for name, member in {"best": result.best, "average": result.baselines["average"]}.items():
        model = evoray.export(tmp_path / "run", to=tmp_path / name, member=member.id)
        assert plain_accuracy(model, tickets(**LIMIT)) == member.test["more"]


@pytest.mark.long
def test_a_search_over_merges_keeps_only_its_founders_and_exports_any_member(tmp_path, tokenizer, monkeypatch):
    base, founders = tiny(labels=None), []
    for seed, name in enumerate("ab", start=1):
        (model := tiny(seed=seed)).bert.load_state_dict(base.state_dict())
        for tensor in model.parameters():
            tensor.data += 0.1 * torch.randn_like(tensor)
        founders.append(saved(model, tmp_path / name, tokenizer))
    settings = SMALL | {"founders": founders, "model.name": saved(base, tmp_path / "base", tokenizer), "actors": 1}
    with connected(None):
        result = evoray.run("weights", settings | {"generations": 3}, out=tmp_path / "unbroken")
        with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
            patched.setattr(WeightStore, "keep_only", lambda *_: 1 / (recorded(tmp_path / "run", "generations") - 2))
            evoray.run("weights", settings | {"generations": 3}, out=tmp_path / "run")
        assert outcome(evoray.resume(tmp_path / "run")) == outcome(result)
    assert len(list((tmp_path / "run/weights").iterdir())) == 4 and len(result.best.genome["weights"][0]) == 8
    assert result.baselines["g0-1"].test["accuracy"] == plain_accuracy(founders[1], tickets(**LIMIT))
    for name in ("ties", "task arithmetic"):
        model = evoray.export(tmp_path / "run", to=tmp_path / name, member=name)
        assert plain_accuracy(model, tickets(**LIMIT)) == result.baselines[name].test["accuracy"]


@pytest.mark.long
def test_evolution_strategies_learn_and_give_the_same_bits_on_other_actors_and_after_a_kill(tmp_path):
    spec = SMALL | {"population": 2, "generations": 8, "es.steps": 4, "actors": 1}
    unbroken, folder = evoray.run("weights", spec, out=tmp_path / "unbroken"), tmp_path / "run"
    process = start(folder, spec | {"actors": 2}, "weights")
    stop_when(process, lambda: recorded(folder, "generations") >= 3, signal.SIGKILL)
    assert evoray.load(folder).generations < 8 and outcome(evoray.resume(folder)) == outcome(unbroken)
    assert unbroken.history[-1]["validation"]["accuracy"]["best"] > unbroken.baseline.validation["accuracy"]
    files = [
        sorted(path.read_bytes() for path in run.glob("weights/*/layer*")) for run in (folder, tmp_path / "unbroken")
    ]
    assert files[0] == files[1]
    model = evoray.export(folder, to=tmp_path / "model", member=unbroken.front[0].id)
    assert plain_accuracy(model, tickets(**LIMIT)) == unbroken.front[0].test["accuracy"]


@pytest.mark.long
def test_the_hybrid_hands_on_adams_state_varies_its_rate_and_ends_with_a_soup(tmp_path, encoders):
    spec = SMALL | {"model.name": encoders[0], "evolve": "all", "adam_steps": 2, "generations": 3, "actors": 1}
    result = evoray.run("weights", spec | {"objectives": "loss"}, out=tmp_path / "run")
    *earlier, last = read_journal(tmp_path / "run").generations()
    assert len({each.genome["weights"]["rate"] for each in earlier[1].children}) == 4
    states = [load_file(next((tmp_path / "run/weights" / key_of(e.genome)).iterdir())) for e in last.population]
    assert max(array for each in states for name, array in each.items() if name.endswith("/step")) > 2
    soups = [each for each in last.children if each.operator == "soup"]
    assert all(len(each.parents) > 1 and each in last.population for each in soups) and result.best.test


@pytest.mark.long
def test_pretrained_seeds_found_an_ega_run_and_a_second_command_adds_only_the_missing(cli, tmp_path):
    texts = [tmp_path / f"{split}.txt" for split in ("train", "validation")]
    for path in texts:
        path.write_text("\n".join(row["ticket"] for row in tickets().splits[path.stem]))
    command = ["pretrain", *texts, "training.epochs=1", "--out", tmp_path / "mixed"]
    with connected(None):
        assert "Text: 120 sequences" in cli(*command, "--seeds", 2).stderr
        assert "Pretraining" not in cli(*command, "--seeds", 2).stderr
        assert "other settings" in cli(*command, "training.epochs=2").stderr
        settings = SMALL | {"founders": str(tmp_path / "mixed"), "generations": 2}
        result = evoray.run("ega", settings, out=tmp_path / "run")
    assert len({path.read_bytes() for path in tmp_path.glob("mixed/seed-[01]/model.safetensors")}) == 2
    assert set(result.best.ancestry) <= {"mixed", "random"} and sum(result.best.ancestry.values()) == pytest.approx(1)
    model = evoray.export(tmp_path / "run", to=tmp_path / "model")
    assert plain_accuracy(model, tickets(**LIMIT)) == result.best.test["accuracy"]


@pytest.mark.long
def test_kills_of_actors_and_of_the_driver_and_lost_objects_change_nothing(tmp_path, encoders, monkeypatch, capfd):
    spec = SMALL | {"founders": encoders, "generations": 36, "mutation.probability": 0.5, "actors": 2}
    unbroken, folder = evoray.run("ega", spec, out=tmp_path / "unbroken"), tmp_path / "run"
    process, killed = start(folder, spec, "ega"), []

    def ready():
        if recorded(folder, "generations") >= 3 and not killed:
            killed.extend(
                p for p in psutil.Process(process.pid).children(True) if "Individual" in " ".join(p.cmdline())
            )
            for actor in killed:
                os.kill(actor.pid, signal.SIGKILL)
        return recorded(folder, "generations") >= 15

    stop_when(process, ready, signal.SIGKILL)
    assert len(killed) == 2 and evoray.load(folder).generations < 30
    for encoder in encoders:
        Path(encoder).rename(f"{encoder}-moved")
    keep_only, sizes = WeightStore.keep_only, []

    def lose_objects(nursery, keys):
        keep_only(nursery, keys)
        sizes.append((len(nursery._held), len(list((folder / "weights").iterdir()))))
        if len(sizes) == 5:
            nursery._held = dict.fromkeys(nursery._held, lost(nursery.layers))

    monkeypatch.setattr(WeightStore, "keep_only", lose_objects)
    assert outcome(evoray.resume(folder)) == outcome(unbroken)
    assert "Unhandled error" not in capfd.readouterr().err
    # The population, the recommended member, the start and, on disk, the base.
    assert max(held for held, _ in sizes) <= 6 and max(kept for _, kept in sizes) <= 7
    files = [
        {path.relative_to(run): path.read_bytes() for path in run.glob("weights/*/*")}
        for run in (folder, tmp_path / "unbroken")
    ]
    assert files[0] == files[1]


@pytest.mark.long
def test_frozen_layers_that_are_lost_are_computed_again(encoders, tmp_path, monkeypatch, capsys):
    spec, tell_all = SMALL | {"model.name": encoders[0], "generations": 2, "actors": 1}, Pool.tell_all

    def lose_them_once(actors, method, shares):
        monkeypatch.undo()
        tell_all(actors, method, [lost(1)])

    with connected(None):
        undisturbed = evoray.run("weights", spec, out=tmp_path / "undisturbed")
        with monkeypatch.context() as monkeypatch:
            monkeypatch.setattr(Pool, "tell_all", lose_them_once)
            assert outcome(evoray.run("weights", spec, out=tmp_path / "run")) == outcome(undisturbed)
    assert "The actors start anew" in capsys.readouterr().err


@pytest.mark.long
def test_racing_drops_children_of_ega_and_a_resume_drops_the_same_ones(encoders, tmp_path):
    rng, words = default_rng(0), {"good": ["fine", "nice", "film", "the"], "bad": ["dull", "poor", "film", "the"]}
    rows = [f"{' '.join(rng.choice(words[label], 4))} {n},{label}" for n, label in enumerate([*words] * 700)]
    (data := tmp_path / "rows.csv").write_text("\n".join(["text,label", *rows]))
    spec = SMALL | {"data.path": data, "founders": encoders, "generations": 12, "actors": 1}
    unbroken = evoray.run("ega", spec, out=tmp_path / "unbroken")
    evoray.run("ega", spec | {"generations": 6}, out=tmp_path / "raced")
    raced = evoray.resume(tmp_path / "raced", {"generations": 12})
    assert raced.history == unbroken.history and raced.history[-1]["train"]["accuracy"]["best"] > 0.6
    generations = read_journal(tmp_path / "raced").generations()
    dropped = [each for generation in generations for each in generation.children if each.score.dropped]
    assert {each.score.rows for each in dropped} <= {32, 64, 96, 128}
    assert len(dropped) >= 12 and {each.generation > 6 for each in dropped} == {False, True}


@pytest.mark.long
def test_random_weights_keep_their_start_and_are_called_no_better_than_the_commonest_label(encoders, cli, tmp_path):
    result = evoray.run("ega", SMALL | {"founders": encoders, "generations": 12, "actors": 1}, out=tmp_path / "run")
    assert result.recommended == result.baseline.id and not any(each.passed for each in result.confirmation)
    assert "of the commonest label" in cli("export", tmp_path / "run", "--to", tmp_path / "model").stdout


@pytest.mark.long
def test_a_cap_on_minutes_stops_a_search_for_weights_in_time_for_its_test(encoders, tmp_path):
    spec = SMALL | {"model.name": encoders[0], "generations": 10**6, "budget.minutes": 1}
    result = evoray.run("weights", spec, out=tmp_path / "run")
    assert (result.status, result.cap) == ("stopped", "minutes") and result.generations and result.best.test
