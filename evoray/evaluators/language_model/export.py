"""A member as an adapter in peft's form or as a whole model, with the prompt that it was evolved under."""

import json
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import safetensors.torch
import torch
import transformers

from evoray.evaluators.language_model.task import Task
from evoray.evaluators.prompt.decoding import greedy
from evoray.evaluators.weight_store import layers_of
from evoray.models import hub
from evoray.models.adapters import DOWN, PREFIX, UP
from evoray.prompts.genome import template_of
from evoray.prompts.instruction import filling_rules
from evoray.storage import weights as disk
from evoray.storage.export import PROMPT, json_bytes, label_rule, sending_code, with_own_lines
from evoray.storage.files import write_files
from evoray.storage.result import Member
from evoray.weights.adapters.whole_models import MODEL
from evoray.weights.genome import tensors_in

BASE = "base.json"
HERE = "."
"""In a prompt's file, the name of a model or an adapter that lies in the same folder."""


def keep_base(run: Path, name: str, rank: int, tasks: Mapping[str, Task], limits: Mapping[str, int]) -> None:
    """Write down what every export of this run shares, so that one needs neither the journal nor the data."""
    prompts = {}
    for own, task in tasks.items():
        chat, placeholders = template_of(task.prompt, task.data)
        prompt: dict[str, object] = {
            "messages": [{"role": role, "content": text} for role, text in chat],
            "placeholders": placeholders,
        }
        rules = filling_rules(task.data, omits_lines="definition" in task.spec.starts()[0])
        prompt |= with_own_lines(rules, task.prompt.text(task.data))
        if task.spec.scoring == "labels":
            prompt |= (rule := {"likeliest_of": list(task.data.labels)}) | label_rule(task.words, task.bias, rule)
        else:
            prompt["generate"] = greedy(limits[own])
        prompts[own] = prompt
    write_files(run / disk.path_of(disk.BASE), {BASE: json_bytes({"model": name, "rank": rank, "prompts": prompts})})


def files_of(run: Path, member: Member, whole: bool) -> dict[str, bytes]:
    """A merge of whole models is always a whole model."""
    base = json.loads((run / disk.path_of(disk.BASE) / BASE).read_text(encoding="utf-8"))
    layers = map(tensors_in, layers_of(run, member, base["rank"]))
    tensors = {name: torch.as_tensor(each).cpu() for layer in layers for name, each in layer.items()}
    with TemporaryDirectory() as folder:
        is_whole = whole or not base["rank"]
        model = str(run / MODEL) if (run / MODEL).is_dir() else base["model"]
        (_save_model if is_whole else _save_adapter)(model, tensors, Path(folder))
        files = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
    source = {"model": HERE} if is_whole else {"model": base["model"], "adapter": HERE}
    for place, (name, prompt) in enumerate(base["prompts"].items(), start=1):
        scores = {"member": member.id, "validation": member.validation, "test": member.test}
        files[f"prompt-{place}.json" if name else PROMPT] = json_bytes(
            ({"set": name} if name else {}) | prompt | source | scores
        )
        files |= {} if name else sending_code(prompt)
    return files


def _save_adapter(base: str, tensors: Mapping[str, torch.Tensor], folder: Path) -> None:
    import peft

    paths = [name.removesuffix(f".{DOWN}") for name in tensors if name.endswith(DOWN)]
    rank = len(tensors[f"{paths[0]}.{DOWN}"])
    kind = "SEQ_2_SEQ_LM" if paths[-1].startswith(("encoder.", "decoder.")) else "CAUSAL_LM"
    config = peft.LoraConfig(r=rank, lora_alpha=rank, target_modules=paths, task_type=kind, inference_mode=True)
    config.base_model_name_or_path = base
    config.save_pretrained(str(folder))
    named = {f"{PREFIX}{name}.weight": tensor.contiguous() for name, tensor in tensors.items()}
    safetensors.torch.save_file(named, folder / "adapter_model.safetensors", metadata={"format": "pt"})


@torch.no_grad()
def _save_model(base: str, tensors: Mapping[str, torch.Tensor], folder: Path) -> None:
    """It is saved in fp32, since bf16 would round a small change away."""
    loader = hub.generator_class(hub.read_config(base, "The run's model", hint=""))
    with hub.explained(base, "The run's model"):
        model = hub.pretrained(loader, base, dtype=torch.float32)
        transformers.AutoTokenizer.from_pretrained(base).save_pretrained(folder)
    for name, tensor in tensors.items():
        path, _, last = name.rpartition(".")
        if last == UP:
            model.get_submodule(path).weight.addmm_(tensor, tensors[f"{path}.{DOWN}"])
        elif last != DOWN:
            model.get_parameter(name).copy_(tensor)
    model.save_pretrained(folder)
