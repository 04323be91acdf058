"""The `prompt` recipe's front in a terminal: what each member scores and costs, and how sure that is."""

from rich.table import Table

from evoray.prompts.frugal.task import COSTS
from evoray.report.text import SCORING, dollars, number, plain_table, printable
from evoray.report.verdict import decision
from evoray.runs.result import Member, Result
from evoray.words import tally

SHOWN_CHARACTERS = 400


def table(rows: list[tuple[str, Member]], result: Result) -> Table:
    metric, *others = (objective.name for objective in result.objectives)
    title, price = _title(metric, result), next((name for name in others if name in COSTS), None)
    headings = [f"{title}\nvalid.", f"{title} on test\n(95% interval)", *(_title(name, result) for name in others)]
    grid = plain_table([*headings, *["cost of\na point"] * bool(price)], "prompt")
    for name, member in rows:
        test = number(metric, member.test.get(metric))
        if bounds := (member.intervals or {}).get(metric):
            test += f" ({bounds[0]:.2f}-{bounds[1]:.2f})"
        cells = [
            number(metric, member.validation[metric]),
            test,
            *(_value(each, member.validation[each], result) for each in others),
        ]
        cells += [_point(member, metric, price, result) if name != "start" else ""] if price else []
        text = str(member.text).replace("\n\n", "\n")
        grid.add_row(name, *cells, printable(text[:SHOWN_CHARACTERS] + " ..." * (len(text) > SHOWN_CHARACTERS)))
    return grid


def verdict(result: Result, start: Member) -> list[str]:
    best, lines = result.best, decision(result, start)
    price = next((each.name for each in result.objectives if each.name in COSTS and start.test.get(each.name)), None)
    if price and best.test and best.id != start.id:
        lines.append(f"Its {price} is {best.test[price] / start.test[price]:.0%} of the start's.")
    lines.append(SCORING[result.scoring])
    if len(result.front) > 1 and any(objective.name in COSTS for objective in result.objectives):
        lines[-1] += " The cost of a point is what 0.01 more costs over the next cheaper member, on validation."
    if best.unmatched:
        shown = tally({repr(answer): count for answer, count in best.unmatched.items()})
        lines.append(f"Its commonest answers that matched nothing: {shown}.")
    return lines


def best_values(result: Result) -> str:
    best = (
        (o.name, (max if o.maximize else min)(m.objectives[o.name] for m in result.front)) for o in result.objectives
    )
    return ", ".join(f"{name.rpartition(':')[2]} {_value(name, value, result)}" for name, value in best)


def _point(member: Member, metric: str, price: str, result: Result) -> str:
    own = member.validation
    below = [
        m.validation for m in result.front if m.validation[price] < own[price] and m.validation[metric] < own[metric]
    ]
    if not below:
        return ""
    cheaper = max(below, key=lambda values: values[price])
    return _value(price, (own[price] - cheaper[price]) / (100 * (own[metric] - cheaper[metric])), result)


def _title(name: str, result: Result) -> str:
    if name != "cost" or not result.scoring:
        return printable(name.rpartition(":")[2])
    return "for 1,000\nrows" if result.unit == "usd" else "tokens\na row"


def _value(name: str, value: float, result: Result) -> str:
    if name == "cost" and result.unit == "usd":
        return dollars(1000 * value)
    return f"{value:.1f}" if name in COSTS and value >= 1 else f"{value:.3g}" if name in COSTS else number(name, value)
