"""What a `prompt` run adds to its verdict: a better prompt that it held back, and what a plain classifier scores."""

from evoray.methods.common.prompt_view import PromptView
from evoray.methods.prompt.archive import OTHER_FORM
from evoray.methods.prompt.linear import TF_IDF


class WordingView(PromptView):
    def notes(self) -> list[str]:
        lines = super().notes()
        if other := self.result.baselines.get(OTHER_FORM):
            lines.append(
                f"{other.id} scores higher on validation, but fewer of its replies have the form of the start's. "
                "If your code can read them, resume with constraints.validity.min=0."
            )
        if linear := (self.result.classifiers or {}).get(TF_IDF):
            lines.append(
                f"Without any model, TF-IDF and logistic regression have a test accuracy of {linear['accuracy']:.3f}. "
                "`evoray run auto` combines a classifier with your prompt."
            )
        return lines
