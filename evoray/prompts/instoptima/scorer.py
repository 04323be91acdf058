"""The models that score an instruction. Each actor hosts one `Scorer`."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from evoray.data.dataset import Dataset, Row
from evoray.llm import hub
from evoray.llm.chat import TOO_LONG, Reply
from evoray.llm.embedded import EmbeddedModel
from evoray.prompts.instoptima.finetune import finetune
from evoray.prompts.instoptima.perplexity import PseudoPerplexity
from evoray.prompts.instoptima.problem import Answered
from evoray.prompts.instruction import Instruction
from evoray.prompts.prompter import Prompter, fetch
from evoray.spec.instoptima import InstOptimaSpec


class Scorer:
    def __init__(self, spec: InstOptimaSpec, data: Dataset) -> None:
        self.spec, self.data = spec, data
        if spec.model.embedded:
            self.prompter = Prompter(spec, data)
            self.base = EmbeddedModel(spec.model.name, spec.precision) if spec.finetune != "every" else None
        if "perplexity" in spec.objectives:
            self.perplexity = PseudoPerplexity(spec.perplexity.model, spec.precision)

    def answer(self, instruction: Instruction, rows: Sequence[Row], training: str | None, keep: bool) -> Answered:
        """The replies of the base model, or of a copy that is fine-tuned on the split `training`.

        With `keep` the copy's files come too, since an actor may share no disk with the driver.
        """
        if self.prompter.size(instruction) > self.prompter.room:
            return Answered([Reply(failure=TOO_LONG)] * len(rows))
        if not training:
            assert self.base
            return Answered(*self.prompter.answer(self.base, instruction, rows))
        codec, taught = self.prompter.codec, self.data.splits[training]
        prompts, shortened = self.prompter.prompts(instruction, taught)
        answers = [codec.answer(self.data.accepted(row)[0])[: self.prompter.max_tokens] for row in taught]
        pairs = list(zip(prompts, answers, strict=True))
        with TemporaryDirectory() as folder:
            # By way of the disk, so that the model that is scored is the very one that is kept.
            finetune(
                self.spec.model.name, pairs, self.spec.training, self.spec.precision, self.spec.seed
            ).save_pretrained(folder)
            codec.tokenizer.save_pretrained(folder)
            replies = self.prompter.answer(EmbeddedModel(folder, self.spec.precision), instruction, rows)
            return Answered(*replies, shortened, {p.name: p.read_bytes() for p in Path(folder).iterdir() if keep})


def prepare(spec: InstOptimaSpec, data: Dataset) -> None:
    """Fetch and check the models that a `Scorer` loads."""
    if spec.model.embedded:
        fetch(spec, data)
    if "perplexity" in spec.objectives:
        hub.fetch(spec.perplexity.model, "perplexity.model", masked=True)
