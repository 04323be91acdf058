"""The models that score an instruction. Each actor hosts one `Scorer`."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from evoray.data.dataset import Dataset, Row
from evoray.endpoints.chat import TOO_LONG, Reply
from evoray.methods.instoptima.finetune import finetune
from evoray.methods.instoptima.perplexity import PseudoPerplexity
from evoray.methods.instoptima.problem import Answered
from evoray.methods.instoptima.spec import InstOptimaSpec
from evoray.models import hub
from evoray.models.embedded import EmbeddedModel
from evoray.prompts.instruction import Instruction
from evoray.prompts.parts import Replies, in_parts
from evoray.prompts.prompter import Prompter, fetch_task_model

if TYPE_CHECKING:
    from evoray.runtime.actors import Pool


class Scorer:
    def __init__(self, spec: InstOptimaSpec, data: Dataset) -> None:
        self.spec, self.data = spec, data
        if spec.model.embedded:
            self.prompter = Prompter(spec, data)
            self.base = self._load(spec.model.name) if spec.finetune != "every" else None
        if "perplexity" in spec.objectives:
            self.masked_model = PseudoPerplexity(spec.perplexity.model, spec.precision)

    def answer(self, instruction: Instruction, rows: Sequence[Row], tune_on: str | None, keep: bool) -> Answered:
        """The replies of the base model, or of a copy that is fine-tuned on the split `tune_on`.

        With `keep` the copy's files come too, since an actor may share no disk with the driver.
        """
        if self.prompter.size(instruction) > self.prompter.room:
            return Answered([Reply(failure=TOO_LONG)] * len(rows))
        if not tune_on:
            assert self.base
            return Answered(*self.prompter.answer(self.base, instruction, rows))
        codec, taught = self.prompter.codec, self.data.splits[tune_on]
        prompts, shortened = self.prompter.prompts(instruction, taught)
        answers = [codec.answer(self.data.accepted(row)[0])[: self.prompter.max_tokens] for row in taught]
        pairs = list(zip(prompts, answers, strict=True))
        with TemporaryDirectory() as folder:
            # By way of the disk, so that the model that is scored is the very one that is kept.
            finetune(self.spec, pairs).save_pretrained(folder)
            codec.tokenizer.save_pretrained(folder)
            replies = self.prompter.answer(self._load(folder), instruction, rows)
            return Answered(*replies, shortened, {p.name: p.read_bytes() for p in Path(folder).iterdir() if keep})

    def perplexity(self, text: str) -> float:
        return self.masked_model(text)

    def _load(self, name: str) -> EmbeddedModel:
        return EmbeddedModel(name, self.spec.precision, self.spec.scoring != "labels", self.spec.fast_paths)


async def answer_by_actors(
    actors: "Pool", data: Dataset, instruction: Instruction, rows: Sequence[Row], tune_on: str | None, keep: bool
) -> Answered:
    """The actors share the rows. A fine-tuned copy exists in one actor only, which then answers them all."""

    async def part(size: int, some: list[Row]) -> Replies:
        answered = await actors.call_of_size(size, Scorer.answer, instruction, some, None, False)
        return list(answered.replies), answered.shortened

    if tune_on:
        return await actors.call_of_size(len(instruction.text(data)), Scorer.answer, instruction, rows, tune_on, keep)
    return Answered(*await in_parts(part, rows, data.inputs, instruction.text(data)))


def fetch_models(spec: InstOptimaSpec, data: Dataset) -> int | None:
    """Fetch and check the models that a `Scorer` loads, and return the limit that its replies begin with."""
    limit = fetch_task_model(spec, data) if spec.model.embedded else None
    if "perplexity" in spec.objectives:
        hub.fetch(spec.perplexity.model, "perplexity.model", masked=True)
    return limit
