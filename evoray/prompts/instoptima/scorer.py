"""The models that score an instruction. Each actor hosts one `Scorer`."""

from pathlib import Path
from tempfile import TemporaryDirectory

from evoray.data.dataset import Dataset
from evoray.llm import hub
from evoray.llm.chat import TOO_LONG
from evoray.llm.embedded import EmbeddedModel
from evoray.prompts.instoptima.finetune import finetune
from evoray.prompts.instoptima.perplexity import PseudoPerplexity
from evoray.prompts.instruction import Instruction
from evoray.prompts.metrics import judge
from evoray.prompts.prompter import Prompter, fetch
from evoray.search.interfaces import Score
from evoray.spec.instoptima import InstOptimaSpec


class Scorer:
    def __init__(self, spec: InstOptimaSpec, data: Dataset) -> None:
        self.spec, self.data = spec, data
        if spec.model.embedded:
            self.prompter = Prompter(spec, data)
            self.base = EmbeddedModel(spec.model.name, spec.precision) if spec.finetune != "every" else None
        if "perplexity" in spec.objectives:
            self.perplexity = PseudoPerplexity(spec.perplexity.model, spec.precision)

    def score(self, instruction: Instruction, split: str, tuned: bool, keep: bool) -> tuple[Score, dict[str, bytes]]:
        """The score and, with `keep`, the fine-tuned model's files: an actor may share no disk with the driver."""
        if self.prompter.size(instruction) > self.prompter.room:
            return Score(error=TOO_LONG), {}
        if self.base and not tuned:
            return self._score(self.base, instruction, split, {}), {}
        codec, rows = self.prompter.codec, self.data.splits["train"]
        prompts, shortened = self.prompter.prompts(instruction, rows)
        answers = [codec.answer(row[self.data.target])[: self.prompter.max_tokens] for row in rows]
        pairs = list(zip(prompts, answers, strict=True))
        with TemporaryDirectory() as folder:
            # By way of the disk, so that the model that is scored is the very one that is kept.
            finetune(
                self.spec.model.name, pairs, self.spec.training, self.spec.precision, self.spec.seed
            ).save_pretrained(folder)
            codec.tokenizer.save_pretrained(folder)
            model = EmbeddedModel(folder, self.spec.precision)
            score = self._score(model, instruction, split, {"train input shortened to fit": shortened})
            return score, {path.name: path.read_bytes() for path in Path(folder).iterdir() if keep}

    def _score(self, model: EmbeddedModel, instruction: Instruction, split: str, caveats: dict[str, int]) -> Score:
        replies, shortened = self.prompter.answer(model, instruction, self.data.splits[split])
        return judge(replies, self.data, split, caveats | {"input shortened to fit": shortened})


def prepare(spec: InstOptimaSpec, data: Dataset) -> None:
    """Fetch and check the models that a `Scorer` loads."""
    if spec.model.embedded:
        fetch(spec, data)
    if "perplexity" in spec.objectives:
        hub.fetch(spec.perplexity.model, "perplexity.model", masked=True)
