"""The front of an InstOptima run: a metric on both splits, beside the other objectives."""

from evoray.engine import Column
from evoray.methods.common.prompts import SCORING, InstructionView

FINETUNED = {"none": "", "every": " It is fine-tuned for each instruction."}
FINETUNED["finalists"] = " The search used the base model. Fine-tuned models picked the challenger, and were tested."


class InstOptimaView(InstructionView):
    kind_of_member = "instruction"

    @property
    def metric(self) -> str:
        """The first objective that is a metric, or else the first of those that `performance` combines."""
        metrics = [name for name in self.result.best.validation or self.result.best.test if name != "performance"]
        return next((name for name in self.names if name in metrics), metrics[0])

    def columns(self) -> list[Column]:
        others = (self.column(name, "objectives") for name in self.names if name != self.metric)
        return [self.column(self.metric, "validation", "valid."), self.column(self.metric, "test", "test"), *others]

    def notes(self) -> list[str]:
        result = self.result
        tuning = FINETUNED.get(str(result.finetune), " Only the confirmation and the test use fine-tuned models.")
        kept = [f"Its fine-tuned model is in {result.best.model}, in the run folder."] if result.best.model else []
        return [*self._other_form(), SCORING[result.scoring] + tuning, *kept]

    def _other_form(self) -> list[str]:
        first, start = self.result.front[0], self.result.baseline
        if self.result.finetune != "none" or not start:
            return []
        if first.validation.get("validity", 1) >= start.validation.get("validity", 0):
            return []
        return [f"{first.id} leads on validation, but fewer of its replies have the form of the start's."]

    def best_values(self) -> str:
        """`performance` says little at a glance, so the first of its metrics comes before it."""
        best = max(member.validation[self.metric] for member in self.result.front)
        values = super().best_values()
        return values if self.metric in self.names else f"{self.metric} {best:.3f}, {values}"
