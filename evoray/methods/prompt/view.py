"""What a `prompt` run adds to its verdict: a better prompt that it held back, and what a plain classifier scores."""

from dataclasses import replace

from evoray.evaluators.prompt.ratings import agreement_in_words
from evoray.methods.common.prompt_view import PromptView
from evoray.methods.prompt.archive import OTHER_FORM
from evoray.methods.prompt.linear import TF_IDF
from evoray.report.view import Unit


class WordingView(PromptView):
    def unit(self, name: str) -> Unit:
        unit = super().unit(name)
        return replace(unit, title=f"{name} win rate") if name in (self.result.win_rates or ()) else unit

    def notes(self) -> list[str]:
        lines = super().notes()
        if self.result.win_rates:
            lines.append(
                "A win rate is the judge's choice between a reply and the start's, in both orders. 0.5 is a tie."
            )
            lines += agreement_in_words(self.result.judge_agreement or {})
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
