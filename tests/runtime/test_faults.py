"""Actors that die, hang or run out of memory, a full disk, and a soak of kills."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import evoray
from evoray.runtime import batch_size as memory
from evoray.runtime.individual import cap_allocator
from evoray.storage.journal import Journal
from evoray.weights.problem import Plan
from tests.support import EVORAY, SMALL_SEARCH, T5, arguments, outcome
from tests.toys import spec_of

ROOT = Path(__file__).parents[2]


@pytest.mark.long
def test_candidates_that_always_crash_or_hang_are_recorded_and_the_run_goes_on(tmp_path):
    def drawn(rng):
        return next(openings) + rng.integers(2, size=8).tolist()

    def flipped(bits, rng):
        return [*bits[:4], *rng.integers(2, size=8).tolist()]

    openings = iter([[1, 1, 1, 0], [0, 0, 0, 0], *[[0, 1, 0, 1]] * 99])
    result = evoray.run(spec_of("Deadly", variation=[drawn, flipped], ray={"timeout": 4}), out=tmp_path)
    assert (result.status, result.generations) == ("finished", 2)
    founders = Journal(tmp_path / "journal.sqlite").generations()[0].children
    errors = ["score exited before it returned", "score timed out after 3.6 s", None, None]
    assert [each.score.error for each in founders] == errors and result.rejected[errors[0]] == 1


def starved(module, tokens):
    """As a GPU with room for so many."""

    def check(_, inputs):
        if inputs[0].numel() > tokens:
            raise torch.OutOfMemoryError("CUDA out of memory")

    return module.register_forward_pre_hook(check)


@pytest.fixture
def full_batches(monkeypatch):
    monkeypatch.setattr(memory, "_shortage", memory.Shortage())


@pytest.mark.long
def test_out_of_memory_halves_a_language_models_batches_and_then_names_the_setting(models, full_batches):
    from evoray.models.tokens import share_prefix

    model, prompts = models[T5], share_prefix([tuple(range(10 + row, 30 + row)) for row in range(12)])
    labels = [model.codec.answer(word) for word in ("yes", "no")]
    plain = model.upper_bounds(prompts, labels)
    with starved(model.model.encoder.embed_tokens, 50):
        halved = memory.within_memory(lambda: model.upper_bounds(prompts, labels))
    assert halved == [pytest.approx(row, abs=1e-4) for row in plain] and memory.allowed(1536) == 48
    with starved(model.model.encoder.embed_tokens, 5), pytest.raises(evoray.RunError, match="Lower `actors`"):
        memory.within_memory(lambda: model.upper_bounds(prompts, labels))


def test_an_actor_with_halved_batches_shares_frozen_layers_and_breeds_like_the_others(full_batches):
    from transformers import AutoTokenizer

    from evoray.weights.rows import encode
    from tests.support import tickets
    from tests.weights.support import MINILM, breeder, flat

    rows = encode({"": (data := tickets(validation=8, test=8))}, AutoTokenizer.from_pretrained(MINILM), data.labels)
    roomy, tight = (breeder(rows, "weights", ["head", "*layer.2*"], head="random") for _ in range(2))
    roomy.network.batch_tokens = tight.network.batch_tokens = 300
    first = roomy.below(["train"], 0, 2)[1:]
    plan, parent = Plan(["a"], 0, ["a"]), list(roomy.network.genes.read())
    expected, *layers = roomy.make(plan, [parent], True)
    with starved(tight.network.model.bert.embeddings.word_embeddings, 80):
        tight.keep([first, memory.within_memory(lambda: tight.below(["train"], 1, 2))[1:]])
        score, *same = memory.within_memory(lambda: tight.make(plan, [parent], True))
    assert memory.allowed(300) < 80 and (flat(same) == flat(layers)).all()
    assert score.values == pytest.approx(expected.values, abs=1e-4)


def test_the_allocator_is_capped_at_the_shares_part_of_the_whole_gpu(monkeypatch):
    caps = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: type("Gpu", (), {"total_memory": 24e9}))
    monkeypatch.setattr(torch.cuda, "set_per_process_memory_fraction", caps.append)
    monkeypatch.setattr("os.environ", inherited := {})
    cap_allocator(3e9)
    assert caps == [0.125] and inherited == {"PYTORCH_CUDA_ALLOC_CONF": "per_process_memory_fraction:0.1250"}


@pytest.mark.long
@pytest.mark.parametrize("kind", ["prompt", "ega"])
def test_a_full_disk_stops_the_run_and_its_copy_resumes_to_the_same_result(endpoint, tmp_path, kind):
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("a small disk needs a mount namespace")
    small = {"data.path": "recipe:tickets", "data.limit": {"validation": 8, "test": 8}, "population": 2}
    spec, size = (
        (small | {"generations": 4, "objectives": "loss"}, "130M")
        if kind == "ega"
        else (endpoint.spec(generations=4), "2M")
    )
    recipe = "ega" if kind == "ega" else SMALL_SEARCH
    (tmp_path / "disk").mkdir()
    script = f'mount -t tmpfs -o size={size} none disk && "$@"; status=$?; cp -r disk/run .; exit $status'
    command = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        script,
        "sh",
        *EVORAY,
        "run",
        recipe,
        *arguments(spec),
        "--out",
        "disk/run",
    ]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 1 and "Traceback" not in ran.stderr, ran.stderr
    assert "disk is full" in ran.stderr or "No space left" in ran.stderr
    assert "generation 0/4" in ran.stderr and not list(tmp_path.glob("run/**/*.part"))
    assert outcome(evoray.resume(tmp_path / "run")) == outcome(evoray.run(recipe, spec, out=tmp_path / "roomy"))


@pytest.mark.long
def test_thirty_random_kills_of_actors_and_driver_change_nothing(tmp_path):
    (tmp_path / "spec.yaml").write_text(json.dumps(spec_of("Slow", population=10, generations=20)))
    command = [sys.executable, "benchmarks/soak.py", tmp_path / "out", tmp_path / "spec.yaml"]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert "the result is the same" in ran.stdout, ran.stderr


@pytest.mark.long
def test_batches_grow_again_after_a_passing_shortage_and_a_lasting_one_wastes_few_calls(full_batches):
    def calls(count, room):
        def work():
            if (tokens := memory.allowed(1024)) > room:
                failures.append(tokens)
                raise torch.OutOfMemoryError("CUDA out of memory")
            return tokens

        return [memory.within_memory(work) for _ in range(count)]

    failures = []
    assert calls(1, 256) == [256] and calls(40, 1024)[-1] == 1024
    assert set(calls(1000, 512)) == {512} and len(failures) <= 2 + 6
