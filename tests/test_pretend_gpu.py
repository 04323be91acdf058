"""Every recipe on a pretend CUDA device, with tiny models of the real architectures."""

import pytest
import torch
import transformers

import evoray
from evoray import recipes
from evoray.commands.self_check import wrong_fast_paths
from evoray.weights.network import Network
from tests.methods.mopo.support import TASK, writer
from tests.methods.text.support import START, fixing, right
from tests.pretend_gpu import Gpu, WrongDevice
from tests.support import CHAT, T5, TEAMS, steady
from tests.weights.support import MINILM, TINY, saved, tiny, tiny_generator

ROWS = {"data.path": "recipe:tickets", "data.limit": {"train": 16, "validation": 4, "test": 4}}
SMALL = {"population": 2, "generations": 1}
STEPS = {"es": {"steps": 2, "batch_size": 4}}
WRITTEN = {"scoring": "generate", "match": "exact", "objectives": ["rouge1", "length"], "model.max_tokens": 3}
CASES = {
    "auto": {"model.name": "t5", "student": {"name": "encoder", "epochs": 1}},
    "demo": {"model.name": "llama", "student.name": "encoder", "generations": 0},
    "prompt": {"model.name": "llama"},
    "prompt, written answers": {"model.name": "t5", "generations": 0} | WRITTEN,
    "instoptima": {"model.name": "t5", "perplexity.model": "masked", "training.epochs": 1},
    "instoptima, a decoder": {"model.name": "llama", "objectives": ["accuracy", "length"], "training.epochs": 1},
    "ega": {"founders": ["encoder", "other"], "mutation.probability": 1},
    "weights": {"model.name": "encoder", "strategy": "adam", "evolve": "all", "adam_steps": 2}
    | {"objectives": ["accuracy", "drift"]},
    "weights, a head": {"model.name": "encoder", "strategy": "ga", "mutation.probability": 1},
    "weights, without gradients": {"model.name": "encoder", "strategy": "es", "evolve": "all"} | STEPS,
    "weights, a merge": {"founders": ["tuned", "retuned"], "model.name": "encoder", "population": 4},
    "weights, an adapter": {"model.name": "llama", "adam_steps": 2},
    "weights, an adapter without gradients": {"model.name": "t5", "strategy": "es"} | STEPS,
    "mopo": TASK
    | {"classifiers": {"mine": "seasons"}, "objectives": ["mine"], "variation": ["sentence", "word"], "texts": 1}
    | {"word_model": "masked", "model": {"name": "llama", "max_tokens": 4}},
    "text": {"start": START, "evaluate": right},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, read = tmp_path_factory.mktemp("models"), transformers.AutoTokenizer.from_pretrained
    encoders = {"encoder": tiny(labels=None), "other": tiny(seed=1, labels=None)}
    encoders |= {"tuned": tiny(seed=2), "retuned": tiny(seed=3), "seasons": tiny(labels=TASK["conditions"])}
    encoders["masked"] = transformers.BertForMaskedLM(transformers.BertConfig(**TINY))
    for name, model in encoders.items():
        saved(model, folder / name, read(MINILM, model_max_length=32))
    for kind, name in (("t5", T5), ("llama", CHAT)):
        saved(tiny_generator(kind), folder / kind, read(name))
    return folder


@pytest.fixture
def gpu(monkeypatch, folder):
    monkeypatch.chdir(folder)
    with (gpu := Gpu(monkeypatch)).in_this_thread():
        yield gpu


def run(case, endpoint, out):
    recipe = case.partition(",")[0]
    endpoint.answer = {"mopo": writer, "text": fixing}.get(recipe, steady)
    settings = CASES[case] | SMALL if recipe == "mopo" else SMALL | CASES[case]
    if recipe not in ("ega", "weights"):
        settings |= {"operator": {"name": "mock", "base_url": endpoint.url}}
    return evoray.run(recipe, settings | ({} if recipe in ("mopo", "text") else ROWS), out=out, quiet=True)


def test_no_recipe_is_left_out():
    assert {case.partition(",")[0] for case in CASES} == set(recipes.names())


@pytest.mark.parametrize("case", CASES)
def test_a_recipe_keeps_its_tensors_on_the_right_device(case, gpu, endpoint, tmp_path):
    result = run(case, endpoint, tmp_path / "run")
    assert result.status == "finished" and result.front
    assert ("embedding" in gpu.operations) == (case != "text")


def test_training_and_the_check_of_the_fast_paths_run_on_the_device(gpu, tmp_path):
    record = evoray.train(ROWS | {"model.name": "encoder", "training.steps": 2}, out=tmp_path / "model", quiet=True)
    assert record["steps"] == 2 and "embedding_dense_backward" in gpu.operations
    assert wrong_fast_paths() == []


def test_a_planted_fault_is_caught(gpu, endpoint, tmp_path, monkeypatch):
    def left_on_the_cpu(*arguments):
        return {name: ids.cpu() for name, ids in inputs(*arguments).items()}

    inputs = Network._inputs
    monkeypatch.setattr(Network, "_inputs", left_on_the_cpu)
    with pytest.raises(WrongDevice, match="on both the CPU and the GPU"):
        run("ega", endpoint, tmp_path / "run")


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there, here: there + here,
        lambda there, here: here[there.long()],
        lambda there, here: there.numpy(),
        lambda there, here: there.normal_(generator=torch.Generator()),
    ],
)
def test_the_device_refuses_what_cuda_refuses(gpu, mistake):
    there, here = torch.zeros(len(TEAMS), device="cuda"), torch.zeros(len(TEAMS))
    assert (there[here.long()] * here.sum()).is_cuda and there.cpu().numpy().shape == (len(TEAMS),)
    with pytest.raises(WrongDevice):
        mistake(there, here)
