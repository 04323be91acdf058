"""From a result and its generations to the page's text."""

from collections.abc import Sequence
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from evoray.data.dataset import Sets
from evoray.formatting import counted, dollars, duration, tally
from evoray.report.page import charts, history, review
from evoray.report.verdict import outcome, verdict_of
from evoray.report.view import View, members_of, table_of
from evoray.search.candidates import Generation
from evoray.storage.result import Member, Stage

PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
)
PAGES.filters |= {"counted": counted, "dollars": dollars, "duration": duration, "tally": tally}


def rendered(name: str, view: View, past: Sequence[Generation], sets: Sets, spec: str) -> str:
    found = _findings(view, past, sets) if past and members_of(view.result) else {}
    return PAGES.get_template("page.html").render(
        name=name, result=view.result, sets=sets, spec=spec, found=bool(found), plotly=found and get_plotlyjs(), **found
    )


def _findings(view: View, past: Sequence[Generation], sets: Sets) -> dict[str, Any]:
    result, members, candidates = view.result, members_of(view.result), history.shown(past, view.result)
    (headings, *cells), start = table_of(view, members), members[0][1]
    figures = {"front": charts.fronts(candidates, view), "progress": charts.progress(past, view)}
    if result.best.ancestry:
        figures["ancestry"] = [charts.ancestry({label: member.ancestry or {} for label, member in members[:20]})]
    cards = [("Recommended", result.best), ("Start", start)]
    return {
        "headline": _headline(view, start),
        "cards": [(title, each, _facts(each, view), review.texts_of(each)) for title, each in cards],
        "change": review.change(result.best, start, [child for each in past for child in each.children]),
        "by_metric": review.by_metric(view, result.best, start),
        "by_label": review.by_label(result.best, start),
        "verdict": verdict_of(view),
        "headings": headings,
        "rows": list(zip(members, cells, strict=True)),
        "stages": [(label, [(e, _stage_facts(e, view)) for e in member.stages or ()]) for label, member in members],
        "fitness": view.source_of_fitness,
        "plotted": (len(candidates), sum(len(history.scored(each)) for each in past)),
        "operators": history.operators(past, result),
        "figures": figures,
        "candidates": history.described(candidates, view, sets),
    }


def _headline(view: View, start: Member) -> str:
    result = view.result
    if result.recommended == start.id and not result.generations:
        return "The start is recommended: no generation has finished yet."
    if result.recommended == start.id and result.confirmation is None and not start.test:
        return "The start is recommended until the search ends and a challenger is confirmed."
    if result.recommended == start.id:
        return "Keep the start: nothing found was clearly better."
    if not (gain := result.gain):
        return f"{result.recommended} is recommended" + ("." if result.best.test else ", and has not been tested.")
    metric = view.unit(gain.metric).title
    change = view.change(gain.mean, gain.low, gain.high)
    offsets = ""
    if (calibrated := result.baselines.get("calibrated")) and calibrated.test:
        share = calibrated.test[gain.metric] - start.test[gain.metric]
        is_all = calibrated.id == result.recommended
        offsets = f" Offsets for the labels alone give {'all of that' if is_all else f'{share:+.3f}'}."
    return f"Test {metric} changes by {change}: {outcome(gain, view)}.{offsets}"


def _facts(member: Member, view: View) -> list[tuple[str, str, str]]:
    """Each metric's title, value and source. The deciding metric comes first."""
    facts, gain = [], view.result.gain
    for name in dict.fromkeys([*([gain.metric] if gain else []), *view.names]):
        value, bounds = member.test.get(name, member.objectives.get(name)), (member.intervals or {}).get(name)
        source = "on test" if name in member.test else "" if member.test else "in the search"
        source += f"\n95%: {view.unit(name).show(bounds[0])} to {view.unit(name).show(bounds[1])}" if bounds else ""
        facts.append((view.unit(name).title, view.unit(name).show(value), source))
    return facts


def _stage_facts(stage: Stage, view: View) -> str:
    facts, metric, cost = [f"answers {stage.answered:.0%} of rows"], view.unit(view.names[0]), view.unit("cost")
    if stage.quality is not None:
        facts.append(f"{metric.title} {metric.show(stage.quality)}")
    if stage.cost:
        facts.append(f"{cost.title} {cost.show(stage.cost)}")
    if stage.milliseconds:
        facts.append(f"{stage.milliseconds:.1f} ms")
    return ", ".join(facts)
