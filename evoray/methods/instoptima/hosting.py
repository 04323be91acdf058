"""The models that score an instruction. Each actor hosts one `InstOptimaModels`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from evoray.backends.chat import TOO_LONG, Reply
from evoray.data.dataset import Dataset, Row
from evoray.evaluators.prompt.hosting import TaskModels
from evoray.evaluators.prompt.prompter import fetch_task_model
from evoray.methods.instoptima.finetune import finetune
from evoray.methods.instoptima.perplexity import PseudoPerplexity
from evoray.methods.instoptima.spec import InstOptimaSpec
from evoray.models import hub
from evoray.prompts.instruction import Instruction


@dataclass(frozen=True)
class Tuned:
    replies: Sequence[Reply]
    shortened: int = 0
    """How many train rows were shortened to fit."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    """The fine-tuned model, where it is to be kept."""


class InstOptimaModels(TaskModels):
    spec: InstOptimaSpec

    def __init__(self, spec: InstOptimaSpec, data: Dataset) -> None:
        super().__init__(spec, data, loads=spec.finetune != "every")
        self.data = data
        if "perplexity" in spec.objectives:
            self.masked_model = PseudoPerplexity(spec.perplexity.model, spec.precision)

    def answer_tuned(self, instruction: Instruction, rows: Sequence[Row], tune_on: str, keep: bool) -> Tuned:
        """The replies of a copy that is fine-tuned on the split `tune_on`.

        With `keep` the copy's files come too, since an actor may share no disk with the driver.
        """
        prompter, taught = self.prompters["model"], self.data.splits[tune_on]
        if prompter.size(instruction) > prompter.room:
            return Tuned([Reply(failure=TOO_LONG)] * len(rows))
        prompts, shortened = prompter.prompts(instruction, taught)
        answers = [prompter.codec.answer(self.data.accepted(row)[0])[: prompter.max_tokens] for row in taught]
        with TemporaryDirectory() as folder:
            # It goes by way of the disk, so that the model that is scored is the very one that is kept.
            finetune(self.spec, list(zip(prompts, answers, strict=True))).save_pretrained(folder)
            prompter.codec.tokenizer.save_pretrained(folder)
            replies = prompter.answer(self.load(folder), instruction, rows)
            return Tuned(replies, sum(shortened), {p.name: p.read_bytes() for p in Path(folder).iterdir() if keep})

    def perplexity(self, text: str) -> float:
        return self.masked_model(text)


def fetch_models(spec: InstOptimaSpec, data: Dataset) -> int | None:
    """Fetch and check the models that an actor loads, and return the limit that its replies begin with."""
    limit = fetch_task_model(spec, data) if spec.model.embedded else None
    if "perplexity" in spec.objectives:
        hub.fetch(spec.perplexity.model, "perplexity.model", masked=True)
    return limit
