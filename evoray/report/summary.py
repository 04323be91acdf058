"""The front beside the start, as `run`, `resume` and `show` print it."""

from evoray.report.kinds import KINDS
from evoray.report.text import console, dollars, duration, printable
from evoray.runs.result import Member, Result
from evoray.words import counted, tally


def rows_of(result: Result) -> list[tuple[str, Member]]:
    """The start, the front and the baselines, under their names in a table."""
    front = [("* " + m.id if m.id == result.recommended else m.id, m) for m in result.front]
    return [("start", result.baseline), *front, *result.baselines.items()] if result.baseline and front else []


def verdict_on(member: Member, result: Result) -> str:
    """The run's verdict, as an export of one of its members repeats it."""
    assert result.baseline
    lines = [line for line in KINDS[result.method].verdict(result, result.baseline) if not line.startswith((" ", "`"))]
    opening = [f"This is {member.id}, which is not the recommended member."] * (member.id != result.recommended)
    unfinished = [f"The run is {result.status}, and has not ended."] * (not result.has_ended)
    return "\n".join([*opening, *unfinished, *lines]).replace(" (*)", "") + "\n"


def show(result: Result) -> None:
    screen = console()
    lines = [f"Status: {result.status} after {counted(result.generations, 'generation')}."]
    if result.evaluated:
        lines = [f"The test rows are the new ones of {result.evaluated}."]
        lines += [f"budget.{result.cap} ended it. The same command goes on with a higher one."] * bool(result.cap)
    elif result.cap:
        lines.append(f"budget.{result.cap} ended it. `evoray resume DIR budget.{result.cap}=...` goes on with more.")
    elif result.has_ended:
        lines += [f"{result.error} `evoray resume` goes on."] * bool(result.error)
    elif result.status != "finished":
        lines.append(f"{result.error or ''} Unless it is still going, `evoray resume` continues it.".lstrip())
    if result.baseline and result.front:
        rows, kind = rows_of(result), KINDS[result.method]
        screen.print(kind.table(rows, result))
        lines += kind.verdict(result, result.baseline)
        caveats = ((name, split, counts) for name, member in rows for split, counts in member.caveats.items())
        lines += [f"{name.removeprefix('* ')}, {split} rows: {tally(counts)}." for name, split, counts in caveats]
    if result.rejected:
        lines.append(f"Rejected: {tally(result.rejected)}.")
    usage = result.usage
    calls = f"{usage.calls:,} calls with {usage.tokens:,} tokens, " if usage.calls else ""
    calls += f"{dollars(usage.usd)}, " if usage.usd else ""
    scored = f"{counted(usage.candidates, 'candidate')}, {usage.rows_scored:,} rows scored"
    lines.append(f"Used: {scored}, {calls}{duration(usage.seconds)}.")
    screen.print(printable("\n".join(lines)), soft_wrap=True)
