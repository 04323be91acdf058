"""LoRA adapters that peft and Adam train: the baseline of evolution strategies, and the experts of a merge."""

import time
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from numpy.random import default_rng
from torch.nn.utils.rnn import pad_sequence

from evoray.engine.lifecycle import resolve
from evoray.engine.specs import read_spec
from evoray.evaluators.language_model.task import tasks_of
from evoray.evaluators.prompt.prompter import Prompter
from evoray.models.decoding import padded
from evoray.models.training import descend, warm_then_decay
from evoray.report.progress import Progress
from evoray.weights.rows import shuffled

RANK, BATCH = 8, 16


def load(name: str) -> transformers.PreTrainedModel:
    is_seq2seq = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if is_seq2seq else transformers.AutoModelForCausalLM
    return kind.from_pretrained(name, dtype=torch.float32)


def train(settings: dict[str, Any], out: Path, modules: str, epochs: int, rate: float) -> float:
    """Train on the prompt that a search with these settings has, and give the seconds. An encoder stays frozen."""
    if (record := out / "seconds.txt").exists():
        return float(record.read_text())
    began, (spec, sets) = time.monotonic(), resolve(read_spec("weights", settings), Progress(quiet=True))
    [task] = tasks_of(spec, sets).values()
    prompter, rows = Prompter(task.spec, task.data), task.data.splits["train"]
    prompts, answers = (
        prompter.prompts(task.prompt, rows)[0],
        [prompter.codec.answer(r[task.data.target]) for r in rows],
    )
    torch.manual_seed(spec.seed)
    base = load(spec.model.name)
    model = peft.get_peft_model(base, peft.LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules=modules))

    @cache
    @torch.no_grad()
    def encoded(row: int) -> torch.Tensor:
        return base.encoder.eval()(input_ids=torch.tensor([prompts[row]])).last_hidden_state[0]

    def loss(batch: list[int]) -> Iterator[torch.Tensor]:
        labels, real = padded([answers[row] for row in batch], base.device)
        labels = labels.masked_fill(real == 0, -100)
        if base.config.is_encoder_decoder:
            inputs = {"encoder_outputs": (pad_sequence(list(map(encoded, batch)), batch_first=True),)}
            inputs["attention_mask"] = padded([prompts[row] for row in batch], base.device)[1]
        else:
            ids, mask = padded([prompts[row] + answers[row] for row in batch], base.device)
            asked = torch.arange(ids.shape[1]) < torch.tensor([len(prompts[row]) for row in batch])[:, None]
            inputs, labels = {"input_ids": ids, "attention_mask": mask}, ids.masked_fill(asked | (mask == 0), -100)
        yield model(**inputs, labels=labels, use_cache=False).loss

    steps = epochs * len(rows) // BATCH
    batches = islice(shuffled(len(rows), BATCH, default_rng(spec.seed)), steps)
    list(descend(model, (loss(each.tolist()) for each in batches), warm_then_decay(rate, steps), 0, spec.seed))
    model.save_pretrained(out)
    record.write_text(f"{time.monotonic() - began:.1f}")
    return float(record.read_text())


def merged(adapter: Path) -> Path:
    """The adapter added into its base, as a whole model beside it."""
    if not (out := adapter.with_name(f"{adapter.name}-merged")).exists():
        name = peft.PeftConfig.from_pretrained(adapter).base_model_name_or_path
        peft.PeftModel.from_pretrained(load(name), adapter).merge_and_unload().save_pretrained(out)
        transformers.AutoTokenizer.from_pretrained(name).save_pretrained(out)
    return out
