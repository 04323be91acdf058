"""Which embedded operator a spec gets that names none. The GPUs are simulated, and the models are only configs."""

import pytest
import transformers

from evoray.commands import default_operator
from evoray.commands.default_operator import larger_operator, read_for_the_gpu
from evoray.engine.specs import read_spec
from evoray.models import hub
from evoray.runtime import gpu
from evoray.runtime.placement import GIB
from evoray.spec.text import DEFAULT_OPERATOR

BF16 = {"precision": "bf16", "method": "prompt"}
SHAPES = {"large": (2560, 9728, 36), "middle": (2048, 8192, 24)}


@pytest.fixture
def models(tmp_path, monkeypatch):
    """A model that cannot be found, and two of about 4 and 1.7 billion weights."""
    for name, (width, inner, layers) in SHAPES.items():
        sizes = {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": layers, "vocab_size": 150_000}
        transformers.LlamaConfig(**sizes).save_pretrained(tmp_path / name)
    (tmp_path / "absent").mkdir()
    paths = {name: str(tmp_path / name) for name in ("absent", *SHAPES)}
    monkeypatch.setattr(default_operator, "LARGER_OPERATORS", tuple(paths.values()))
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    return paths | {"small": DEFAULT_OPERATOR}


@pytest.fixture
def with_gpu(monkeypatch):
    def install(gib):
        monkeypatch.setattr(gpu, "is_installed", lambda: bool(gib))
        monkeypatch.setattr(gpu, "free_memory", lambda: (gib * GIB,))

    return install


@pytest.mark.parametrize(("gib", "expected"), [(23.5, "large"), (11, "middle"), (5, "small"), (0, "small")])
def test_the_most_capable_operator_that_fits_is_the_judge_too(models, with_gpu, gib, expected):
    with_gpu(gib)
    spec = read_for_the_gpu("demo", BF16)
    assert spec.operator.name == spec.judge.name == models[expected]


def test_a_named_operator_stays_and_a_large_task_model_leaves_less_room(models, with_gpu):
    with_gpu(22)
    for named in ({"operator.name": DEFAULT_OPERATOR}, {"operator": {"name": DEFAULT_OPERATOR}}):
        assert read_for_the_gpu("demo", BF16 | named).operator.name == DEFAULT_OPERATOR
    assert read_for_the_gpu("demo", BF16 | {"model.name": models["large"]}).operator.name == models["middle"]


def test_an_assumed_gpu_counts_for_a_plan_and_for_a_cluster_but_not_for_a_run_on_a_cpu(models, with_gpu):
    with_gpu(0)
    assumed = BF16 | {"ray.gpu_memory": 24}
    assert read_for_the_gpu("demo", assumed).operator.name == DEFAULT_OPERATOR
    assert read_for_the_gpu("demo", assumed, is_plan=True).operator.name == models["large"]
    assert read_for_the_gpu("demo", assumed | {"ray.gpus": 2}).operator.name == DEFAULT_OPERATOR
    assert read_for_the_gpu("demo", assumed | {"ray.gpus": 2, "ray.address": "head:1"}).operator.name == models["large"]
    with_gpu(24)
    assert read_for_the_gpu("demo", BF16 | {"ray.address": "head:6379"}).operator.name == DEFAULT_OPERATOR


def test_all_trials_of_a_sweep_get_the_operator_that_suits_each_of_them_side_by_side(models, with_gpu):
    with_gpu(22)
    spec, larger = read_spec("demo", BF16), BF16 | {"model.name": models["large"]}
    assert larger_operator("demo", [BF16, larger], spec) == {"operator.name": models["middle"]}
    assert larger_operator("demo", [BF16, BF16], spec, runs=2) == {"operator.name": models["middle"]}
    assert not larger_operator("demo", [BF16, BF16 | {"operator.name": models["middle"]}], spec)
    assert not larger_operator("demo", [BF16, BF16 | {"model.serve": "vllm"}], spec)


def test_offline_only_a_model_whose_weights_are_here_may_be_had(monkeypatch):
    hub.download("google/flan-t5-small", "model.name")
    monkeypatch.setattr(hub.huggingface_hub, "is_offline_mode", lambda: True)
    assert hub.may_be_had("google/flan-t5-small") and not hub.may_be_had("nobody/nothing")


def test_a_download_fetches_each_shard_that_the_index_names(monkeypatch, tmp_path):
    (index := tmp_path / "index").write_text('{"weight_map": {"a": "one", "b": "two", "c": "one"}}')
    asked = []

    def cached_file(name, file, **options):
        asked.append(file)
        return {hub.INDEX: index}.get(file)

    monkeypatch.setattr(hub.huggingface_hub, "is_offline_mode", lambda: False)
    monkeypatch.setattr(hub.transformers.utils, "cached_file", cached_file)
    hub.download("some/model", "model.name")
    assert sorted(asked[2:]) == ["one", "two"]


def test_another_process_reads_the_free_memory_that_torch_sees():
    assert len(gpu.free_memory()) == len(gpu.usable_gpus().free)
