"""The `text` method, as the engine sees it."""

import inspect
import re
from pathlib import Path

from evoray.backends.chat import rough_tokens
from evoray.backends.meter import cost
from evoray.engine import USER_CODE, Context, Definition, Host, Hosting, Progress, Sets, View, Workload
from evoray.errors import InputError
from evoray.evaluators.function import host_of
from evoray.formatting import counted
from evoray.methods.text.archive import TextArchive, joined
from evoray.methods.text.breeding import SHOWN
from evoray.methods.text.evolution import TextEvolution
from evoray.methods.text.examples import FEWEST_TO_SPLIT, Examples, read_examples
from evoray.methods.text.scoring import CHECKS, LESSONS
from evoray.methods.text.spec import ONLY_PART, AnyTextSpec
from evoray.operators.edits.regions import suffix_of
from evoray.operators.edits.request import LONG
from evoray.runtime.isolation import Secrets
from evoray.search.budget import Spend
from evoray.search.candidates import Genome, Objective
from evoray.spec.functions import imported
from evoray.storage.export import VERDICT
from evoray.storage.result import Member, Result

BRIEF_TOKENS = 1200
"""About how many tokens a request has beside the texts: feedback, differences and instructions."""


class TextView(View):
    kind_of_member = "text"
    source_of_fitness = "your function"
    number_format = change_format = ".4g"

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.kind_of_row = "examples" if result.noisy is None else "repeats"

    def text(self, member: Member) -> str:
        """What its operator says of it, since the first words of a long text are the same for all members."""
        own = " ".join(str(member.text).split())
        return own if len(own) <= 200 else member.reason or f"{member.operator}, {len(own):,} characters"

    def genome_text(self, genome: Genome, sets: Sets) -> str:
        return joined(genome["parts"])

    def reason(self) -> str | None:
        if self.result.noisy is not False:
            return None
        is_start = self.result.baseline and self.result.recommended == self.result.baseline.id
        return "Nothing found was better." if is_start else "It is the best, and repeats gave exactly the same scores."

    def notes(self) -> list[str]:
        if self.result.rows["train"] and self.result.noisy is not None and not self.result.best.intervals:
            return ["No example was held out, so the scores may not carry over to new ones."]
        return []


def objectives_of(spec: AnyTextSpec) -> list[Objective]:
    return [Objective(name, direction == "max") for name, direction in spec.objectives.items()]


def resolve(spec: AnyTextSpec, sets: Sets, progress: Progress) -> AnyTextSpec:
    function, examples = imported(spec.evaluate, "evaluate"), Examples.of(sets)
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise InputError("evaluate: expected a plain function. Wrap an async one in asyncio.run.")
    try:
        inspect.signature(function).bind(*["texts", "example"][: 2 if sets else 1])
    except TypeError:
        expected = "the texts and an example" if sets else "the texts alone, since there are no examples"
        raise InputError(f"evaluate: {spec.evaluate} has to take {expected}.") from None
    except ValueError:
        pass
    sizes = ", ".join(f"{name} ({counted(len(text), 'character')})" for name, text in spec.texts.items())
    aims = ", then ".join(
        f"{'maximise' if way == 'max' else 'minimise'} {name}" for name, way in spec.objectives.items()
    )
    progress.say(f"Texts: {sizes}. Objectives: {aims}.")
    if sets and examples.train == examples.validation:
        held = f"With {FEWEST_TO_SPLIT} or more in one list, some are held out."
        progress.say(f"Examples: the search sees all {len(examples.train):,}. {held}")
    elif sets:
        progress.say(f"Examples: {', '.join(f'{len(rows):,} {name}' for name, rows in vars(examples).items())}.")
    progress.say("Each evaluation runs in a process of its own. That is no sandbox: it has your files and network.")
    return spec


def workload(spec: AnyTextSpec, sets: Sets) -> Workload:
    """A row is one evaluation, which counts as a call."""
    examples = Examples.of(sets)
    rows, lessons = len(examples.validation), 0 if examples.train == examples.validation else LESSONS
    read = BRIEF_TOKENS + sum(map(rough_tokens, spec.texts.values()))
    written = max(rough_tokens(text[:LONG]) for text in spec.texts.values()) + 100
    return Workload(
        founders=1,
        offspring=max(spec.population, 0 if spec.actors == "auto" else spec.actors // rows),
        fitness_rows=rows + lessons,
        raced_rows=min(SHOWN, rows),
        test_rows=len(examples.test),
        final_rows=2 * len(examples.confirmation) or 2 * CHECKS * rows,
        newcomers=1,
        row=Spend(calls=1),
        operator_call=cost(spec.operator, read, written),
    )


def host(context: Context[AnyTextSpec]) -> Host:
    spec = context.spec
    secrets = Secrets([str(each.key_variable) for each in spec.roles().values()], spec.ray.env)
    return host_of(imported(spec.evaluate, "evaluate"), is_reused=spec.reuse_process, secrets=secrets)


def export(run: Path, member: Member, result: Result, merged: bool) -> dict[str, bytes]:
    """A file for each text, under its own name."""
    files: dict[str, bytes] = {}
    for part, text in (member.parts or {ONLY_PART: str(member.text)}).items():
        name = re.sub(r"[^\w.-]+", "-", part).strip(".-")[-80:] or ONLY_PART
        name += "" if Path(name).suffix else suffix_of(text)
        while name.casefold() in map(str.casefold, (*files, VERDICT, "front.csv", "front.json")):
            name = f"part-{name}"
        files[name] = text.encode()
    return files


DEFINITION = Definition(
    spec=AnyTextSpec,
    objectives=objectives_of,
    evolution=TextEvolution,
    archive=TextArchive,
    view=TextView,
    read_data=read_examples,
    resolve=resolve,
    workload=workload,
    hosting=Hosting(lambda spec: USER_CODE, host),
    export=export,
)
