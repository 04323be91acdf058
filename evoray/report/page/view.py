"""From a result and its generations to the page's text."""

from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from evoray.data.dataset import Dataset
from evoray.report.kinds import KINDS
from evoray.report.page import charts, history
from evoray.report.summary import rows_of
from evoray.report.text import dollars, duration, number
from evoray.report.verdict import outcome
from evoray.runs.result import Member, Result
from evoray.search.interfaces import Generation
from evoray.words import counted, tally

FITNESS = {"mopo": "the texts that the search judged", "ega": "the train rows", "weights": "the train rows"}


def rendered(name: str, result: Result, past: Sequence[Generation], sets: Mapping[str, Dataset], spec: str) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    pages.filters |= {"counted": counted, "dollars": dollars, "duration": duration, "tally": tally}
    found = _findings(result, past, sets) if past and result.baseline and result.front else {}
    return pages.get_template("page.html").render(
        name=name, result=result, sets=sets, spec=spec, found=bool(found), plotly=found and get_plotlyjs(), **found
    )


def _findings(result: Result, past: Sequence[Generation], sets: Mapping[str, Dataset]) -> dict[str, Any]:
    kind, rows, candidates = KINDS[result.method], rows_of(result), history.shown(past, result)
    table, start = kind.table(rows, result), rows[0][1]
    figures = {"front": charts.fronts(candidates, result), "progress": charts.progress(past, result)}
    if result.best.ancestry:
        figures["ancestry"] = [charts.ancestry({label: member.ancestry or {} for label, member in rows[:20]})]
    return {
        "headline": _headline(result, start),
        "cards": [
            (title, each, _facts(each, result)) for title, each in (("Recommended", result.best), ("Start", start))
        ],
        "verdict": [
            line.replace(" (*)", "").replace("`", "")
            for line in kind.verdict(result, start)
            if not line.startswith(" ")
        ],
        "headings": [column.header for column in table.columns],
        "rows": list(zip(rows, zip(*(column.cells for column in table.columns), strict=True), strict=True)),
        "fitness": FITNESS.get(result.method, "the validation rows" if sets else "the problem"),
        "plotted": (len(candidates), sum(len(history.scored(each)) for each in past)),
        "operators": history.operators(past, result),
        "figures": figures,
        "candidates": history.described(candidates, result, sets),
    }


def _headline(result: Result, start: Member) -> str:
    if result.recommended == start.id and not result.generations:
        return "The start stands: no generation has been bred yet."
    if result.recommended == start.id and result.confirmation is None and not start.test:
        return "The start stands until the search has ended, and a challenger is confirmed."
    if result.recommended == start.id:
        return "Keep the start: nothing found was clearly better."
    if not (gain := result.gain):
        return f"{result.recommended} is recommended" + ("." if result.best.test else ", and has not been tested.")
    metric = gain.metric.rpartition(":")[2]
    change = f"{gain.mean:+.3f} (95% interval {gain.low:+.3f} to {gain.high:+.3f})"
    return f"Test {metric} changes by {change}: {outcome(gain)}."


def _facts(member: Member, result: Result) -> list[tuple[str, str, str]]:
    """The deciding metric first: each one's name, value, and where that is from."""
    facts = []
    deciding = [result.gain.metric] if result.gain else []
    for name in dict.fromkeys([*deciding, *(each.name for each in result.objectives)]):
        value, bounds = member.test.get(name, member.objectives.get(name)), (member.intervals or {}).get(name)
        source = "on test" if name in member.test else "" if name in ("length", "perplexity") else "in the search"
        source += f"\n95%: {_shown(name, bounds[0], result)} to {_shown(name, bounds[1], result)}" if bounds else ""
        priced = name == "cost" and result.scoring
        title = {"usd": "cost of 1,000 rows", "tokens": "tokens a row"}[str(result.unit)] if priced else name
        facts.append((title.rpartition(":")[2], _shown(name, value, result), source))
    return facts


def _shown(name: str, value: float | None, result: Result) -> str:
    if value is not None and name == "cost" and result.unit == "usd":
        return dollars(1000 * value)
    return f"{value:.4g}" if value is not None and abs(value) >= 10 and name != "length" else number(name, value)
