"""The page's figures in plotly.js format. Plotly interprets tags in text, so users' names are escaped."""

import html
import re
from collections.abc import Mapping, Sequence
from itertools import combinations, islice
from statistics import fmean
from typing import Any

from evoray.report.page.history import hypervolumes
from evoray.report.view import View
from evoray.search.candidates import Candidate, Generation, Objective
from evoray.search.racing import presumed

Figure = dict[str, Any]
BLUE, ORANGE, INK = "#2166ac", "#d95f02", "#1b1f24"
AGES = [[0, "#f3d98b"], [0.5, "#52b0a4"], [1, "#27408b"]]
MOST_PAIRS = 10


def fronts(candidates: Sequence[Candidate], view: View) -> list[Figure]:
    """Plot each pair of objectives, three also in 3D, and a single one against the generation."""
    objectives = view.result.objectives
    axes_of_each: list[Sequence[Objective]] = [(x, y) for y, x in islice(combinations(objectives, 2), MOST_PAIRS)]
    if len(objectives) in (1, 3):
        axes_of_each.append(objectives)
    return [_front(candidates, each, view, keyed=each is axes_of_each[0]) for each in axes_of_each]


def progress(past: Sequence[Generation], view: View) -> list[Figure]:
    figures, objectives, history = [], view.result.objectives, view.result.history
    if len(objectives) > 1:
        figures.append(_lines("hypervolume", [_line("of all so far", hypervolumes(past, objectives), BLUE)]))
    for objective in objectives:
        name, best = objective.name, max if objective.maximize else min
        if history:
            curves = [
                _line(f"{split}, {kind}", [each[split].get(name, {}).get(kind) for each in history], colour, kind)
                for split, colour in (("train", BLUE), ("validation", ORANGE))
                if split in history[0]
                for kind in ("best", "mean")
            ]
        else:
            populations = (map(presumed, each.population) for each in past)
            values = [[member.score.values[name] * view.unit(name).scale for member in each] for each in populations]
            curves = [_line(kind, list(map(of, values)), BLUE, kind) for kind, of in (("best", best), ("mean", fmean))]
        figures.append(_lines(_title(objective, view), curves))
    return figures


def ancestry(members: Mapping[str, Mapping[str, float]]) -> Figure:
    groups = dict.fromkeys(group for shares in members.values() for group in shares)
    bars = [
        {"type": "bar", "orientation": "h", "name": html.escape(group), "y": list(map(html.escape, members))}
        | {"x": [shares.get(group, 0) for shares in members.values()]}
        for group in groups
    ]
    axes = {"xaxis": {"tickformat": ".0%", "range": [0, 1]}, "yaxis": {"autorange": "reversed", "type": "category"}}
    return {"data": bars, "layout": axes | {"barmode": "stack", "showlegend": True}}


def _front(candidates: Sequence[Candidate], shown: Sequence[Objective], view: View, keyed: bool) -> Figure:
    """Only the `keyed` figure has a legend. The 3D one has room only for short titles, and reads no HTML entities."""
    result, is_3d = view.result, len(shown) == 3
    titles = [re.sub(r".*:|[<>]", "", each.name) if is_3d else _title(each, view) for each in shown]

    def trace(name: str, among: Sequence[Candidate], **marker: object) -> Figure:
        columns = [[each.score.values[axis.name] * view.unit(axis.name).scale for each in among] for axis in shown]
        if len(shown) == 1:
            columns.insert(0, [float(each.generation) for each in among])
        return dict(zip("xyz", columns, strict=False)) | {
            "type": "scatter3d" if is_3d else "scatter",
            "mode": "markers",
            "name": name,
            "showlegend": keyed and bool(name),
            "customdata": [each.id for each in among],
            "hovertemplate": "%{customdata}<extra></extra>",
            "marker": marker | {"size": int(str(marker["size"])) // (2 if is_3d else 1)},
        }

    def named(*ids: object) -> list[Candidate]:
        return [each for each in candidates if each.id in ids]

    ring = {"color": INK, "line": {"width": 1.5}}
    ages = {"color": [each.generation for each in candidates], "colorscale": AGES, "cmin": 0}
    key = {"title": {"text": "generation", "side": "right"}, "thickness": 8, "dtick": 1 + view.result.generations // 8}
    ages |= {"showscale": keyed and len(shown) > 1, "colorbar": key | {"outlinewidth": 0}}
    data = [
        trace("", candidates, size=9, **ages, cmax=max(1, view.result.generations)),
        trace("front", named(*(member.id for member in view.result.front)), size=14, symbol="circle-open", **ring),
        trace("start", named(result.baseline and result.baseline.id), size=18, symbol="square-open", **ring),
        trace("recommended", named(result.recommended), size=20, symbol="diamond-open", **ring | {"color": ORANGE}),
    ]
    if len(shown) == 1:
        titles = ["generation", *titles]
    axes = {f"{axis}axis": {"title": {"text": title}} for axis, title in zip("xyz", titles, strict=False)}
    scene = {"scene": axes | {"aspectmode": "cube", "camera": {"eye": {"x": 1.8, "y": 1.6, "z": 0.7}}}}
    return {"data": data, "layout": scene if is_3d else axes}


def _line(name: str, values: Sequence[float | None], colour: str, kind: str = "best") -> Figure:
    line = {"color": colour, "dash": "solid" if kind == "best" else "dot"}
    return {"y": values, "name": name, "mode": "lines+markers" if len(values) < 30 else "lines", "line": line}


def _lines(title: str, curves: list[Figure]) -> Figure:
    along = {"title": {"text": "generation"}} | ({"dtick": 1} if len(curves[0]["y"]) < 12 else {})
    return {"data": curves, "layout": {"xaxis": along, "yaxis": {"title": {"text": title}}, "showlegend": True}}


def _title(objective: Objective, view: View) -> str:
    name = view.unit(objective.name).title
    if view.unit(objective.name).scale != 1:
        name += ", in dollars"
    return f"{html.escape(name, quote=False)} ({'higher' if objective.maximize else 'lower'} is better)"
