"""Why a member is recommended, and how it did on the test split, in the same words for every method."""

from collections.abc import Mapping

from evoray.formatting import number
from evoray.report.view import View
from evoray.storage.result import Confirmation, Gain, Member


def verdict_of(view: View, lead_in: str = "Recommended") -> list[str]:
    result = view.result
    if reason := view.reason():
        return [f"{lead_in}: {result.best.id}. {reason}", *view.notes()]
    if view.kind_of_row or result.confirmation is not None or any(result.rows.values()):
        return [*decision(view, lead_in), *view.notes()]
    return [f"{lead_in}: {view.result.best.id}, the best in {view.names[0]}.", *view.notes()]


def verdict_on(view: View, member: Member) -> str:
    """The run's verdict, as an export of one of its members repeats it."""
    lines = []
    if member.id != view.result.recommended:
        lines.append(f"This is {member.id}, which is not the recommended member.")
    if not view.result.has_ended:
        lines.append(f"The run is {view.result.status}, and has not ended.")
    return "\n".join([*lines, *verdict_of(view), ""])


def decision(view: View, lead_in: str) -> list[str]:
    result, rows = view.result, view.kind_of_row or "rows"
    best, start = result.best, result.baseline
    assert start
    names = {start.id: "the start"} | {e.id: f"the {n} start" for n, e in result.baselines.items() if n == "calibrated"}
    opening = f"{lead_in}: {best.id}" + (f", {names[best.id]}" if best.id in names else "")
    if result.confirmation is None and not best.test:
        return [f"{opening}, until the search has ended and a challenger is confirmed."]
    if result.confirmation is None and best.id == start.id and result.cap:
        lines = [f"{opening}, since budget.{result.cap} left no room to confirm another."]
    elif result.confirmation is None:
        lines = [f"{opening}, by its validation score alone. No other {rows} have confirmed it."]
    elif result.confirmation:
        lines = [f"{opening}.", *(_challenge(each, names, view) for each in result.confirmation)]
    elif best.id == start.id:
        lines = [f"{opening}. Nothing found was better on the {rows} that pick a challenger."]
    else:
        lines = [f"{opening}. The start does not meet the constraints."]
    if best.id != start.id and result.gain:
        lines.append(_comparison(view, result.gain, best, start, f"{result.rows['test']} test {rows}"))
    if (calibrated := result.baselines.get("calibrated")) and calibrated.test and result.gain and best.id not in names:
        value = number(result.gain.metric, calibrated.test[result.gain.metric])
        lines.append(f"The calibrated start has {value} there, with offsets for the labels and no other change.")
    if result.commonest and "accuracy" in best.test:
        lines += beside_commonest(best.test["accuracy"], _lower_bound(best), *result.commonest)
    return lines


def outcome(gain: Gain, view: View) -> str:
    if gain.within_noise:
        return "undecided, because answers are missing" if gain.unanswered else "within noise"
    minimised = ["loss", *(each.name for each in view.result.objectives if not each.maximize)]
    return "a real gain" if (gain.mean > 0) == (gain.metric not in minimised) else "a real loss"


def beside_commonest(accuracy: float, lower_bound: float, label: str, share: float) -> list[str]:
    """A warning, unless a classifier is clearly better than always predicting the most common label."""
    if lower_bound > share:
        return []
    how = "no better" if accuracy <= share + 1e-9 else "not clearly better"
    return [f"Its test accuracy of {accuracy:.3f} is {how} than the {share:.3f} of the commonest label, {label!r}."]


def _lower_bound(member: Member) -> float:
    return (member.intervals or {}).get("accuracy", (member.test["accuracy"],))[0]


def _challenge(check: Confirmation, names: Mapping[str, str], view: View) -> str:
    """`names` has the words for the start and for any calibrated start."""
    rival, member, rows = names.get(check.rival, check.rival), check.member, view.kind_of_row or "rows"
    claim = f"{member} is cheaper than {rival}" if check.tolerance else view.claim(member, rival)
    if member in names and not check.tolerance:
        claim = f"{member} is the start with an offset for each label"
    if check.mean is None:
        return f"{claim}, but could not be scored on other {rows}. `evoray resume` tries again."
    if not check.needs_proof:
        result = "So its changes are taken" if check.passed else "So the start's own words stay"
    elif check.passed:
        result = f"That is within the tolerance of {check.tolerance:g}" if check.tolerance else "That confirms it"
    elif check.unanswered:
        result = f"{check.unanswered} unanswered {rows} leave that open, and `evoray resume` asks them again"
    else:
        result = f"That may be beyond the tolerance of {check.tolerance:g}" if check.tolerance else "That is no proof"
    return (
        f"{claim}. On {check.rows} other {rows}, its lead in {view.unit(check.metric).title} is "
        f"{view.change(check.mean, check.low, check.high, check.confidence)}. {result}."
    )


def _comparison(view: View, gain: Gain, best: Member, start: Member, tested_on: str) -> str:
    after, before = (format(member.test[gain.metric], view.change_format) for member in (best, start))
    words = (
        f"On {tested_on}, the {view.unit(gain.metric).title} of {best.id} is {after}, and the start's is {before}. "
        f"The difference of {view.change(gain.mean, gain.low, gain.high)} is {outcome(gain, view)}."
    )
    if gain.unanswered:
        words += f" The interval allows for any answer to {gain.unanswered} that `evoray resume` asks again."
    return words
