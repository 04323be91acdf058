"""The front and the start, as `run`, `resume` and `show` print them."""

from evoray.formatting import counted, dollars, duration, tally
from evoray.report.terminal import console, plain_table, printable
from evoray.report.verdict import verdict_of
from evoray.report.view import View, members_of, table_of


def show(view: View) -> None:
    screen, result = console(), view.result
    lines = [f"Status: {result.status} after {counted(result.generations, 'generation')}."]
    if result.evaluated:
        lines = [f"The test rows are those of {result.evaluated}."]
        if model := result.evaluated_model:
            lines = [f"The test scores are those of {model} on {result.evaluated}. The search used a different model."]
        if result.cap:
            lines.append(f"budget.{result.cap} ended it. Run the same command with a higher cap to continue.")
    elif result.cap:
        lines.append(f"budget.{result.cap} ended it. `evoray resume DIR budget.{result.cap}=...` continues it.")
    elif result.has_ended and result.error:
        lines.append(f"{result.error} `evoray resume` continues the run.")
    elif not result.has_ended:
        lines.append(f"{result.error or ''} Unless it is still running, `evoray resume` continues it.".lstrip())
    if rows := members_of(view.result):
        screen.print(plain_table(table_of(view, rows)))
        lines += [*verdict_of(view, "Recommended (*)"), *view.hints()]
        caveats = ((name, split, counts) for name, member in rows for split, counts in member.caveats.items())
        lines += [f"{name.removeprefix('* ')}, {split} rows: {tally(counts)}." for name, split, counts in caveats]
    if result.rejected:
        lines.append(f"Rejected: {tally(result.rejected)}.")
    usage = result.usage
    calls = f"{usage.calls:,} calls with {usage.tokens:,} tokens, " if usage.calls else ""
    calls += f"{usage.cached:,} replies from the cache, " if usage.cached else ""
    calls += f"{dollars(usage.usd)}, " if usage.usd else ""
    scored = f"{counted(usage.candidates, 'candidate')}, {usage.rows_scored:,} rows scored"
    lines.append(f"Used: {scored}, {calls}{duration(usage.seconds)}.")
    screen.print(printable("\n".join(lines)), soft_wrap=True)
