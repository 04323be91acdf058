"""`start_from`: the members of an earlier run or an export, made fit to found a new population."""

import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from evoray.data.dataset import Dataset
from evoray.data.roles import roles_of
from evoray.errors import InputError
from evoray.formatting import counted, listed
from evoray.prompts.genome import SYSTEM_PARTS, form_of, model_of, texts_of, with_text
from evoray.prompts.messages import Inherited
from evoray.prompts.placing import with_rule
from evoray.prompts.rows import rows_of
from evoray.prompts.spec import PromptTask
from evoray.prompts.structure import Stretch
from evoray.search.candidates import Genome, digest
from evoray.spec.common import ONLY_SET
from evoray.spec.fields import local_path
from evoray.storage import folder as folders
from evoray.storage.export import PROMPT

Task = TypeVar("Task", bound=PromptTask)


@dataclass(frozen=True)
class Earlier:
    genomes: Sequence[Genome]
    """The recommended or the exported one comes first."""
    task: dict[str, Any]
    """Its `inputs`, `target`, `frozen`, `keep` and `rows`, as far as they are known."""

    @property
    def roles(self) -> dict[str, list[str]]:
        """The questions by the role that they had in the earlier run. An old export has none."""
        return {role: questions.split() for role, questions in self.task.get("rows", {}).items()}


def task_of(spec: dict[str, Any], data: Dataset) -> dict[str, Any]:
    """What a later run takes over from a resolved spec, and from the rows as the search used them."""
    task = {key: spec["data"][key] for key in ("inputs", "target")} | {key: spec.get(key) for key in ("frozen", "keep")}
    return task | {"rows": {role: " ".join(questions) for role, questions in roles_of(data).items()}}


def read_earlier(spec: PromptTask) -> Earlier:
    """Read what `start_from` names. Members that the spec has written down already are taken from there."""
    inherited = [each.genome() for each in spec.inherited]
    if not spec.start_from or (inherited and not local_path(spec.start_from).exists()):
        return Earlier(inherited, {})
    earlier = _read(local_path(spec.start_from), spec.population)
    return Earlier(inherited, {"rows": earlier.task.get("rows", {})}) if inherited else earlier


def _read(path: Path, most: int) -> Earlier:
    if (path / folders.RESULT).is_file():
        return _of_a_run(path, most)
    file = path / PROMPT if path.is_dir() else path
    try:
        return _of_an_export(json.loads(file.read_text(encoding="utf-8-sig")))
    except OSError:
        raise InputError(f"start_from: {path.absolute()} is neither a run folder nor an export of a prompt.") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError(f"start_from: {file} is not the {PROMPT} of an export.") from None


def without_examples(data: Dataset, earlier: Earlier) -> Dataset:
    """The data without the validation and test rows that an inherited prompt shows with their answers."""
    examples = [example for genome in earlier.genomes for example in genome["examples"]]
    if odd := [each for each in examples if each.keys() != {*data.inputs, data.target}]:
        columns = listed([*data.inputs, data.target])
        raise InputError(f"start_from: its examples have the columns {listed(list(odd[0]))}, and the data {columns}.")
    if odd_labels := sorted({each[data.target] for each in examples if data.labels}.difference(data.labels)):
        raise InputError(f"start_from: its examples have the label {listed(odd_labels)}, which this data has not.")
    shown = set(map(data.question, examples))
    kept = {name: [r for r in data.splits[name] if data.question(r) not in shown] for name in ("validation", "test")}
    dropped = sum(len(data.splits[name]) - len(rows) for name, rows in kept.items())
    note = f"{counted(dropped, 'row')} of validation and test left out, for being examples in start_from"
    return replace(data, splits={**data.splits, **kept}, notes=[*data.notes, note] if dropped else data.notes)


def with_members(spec: Task, earlier: Earlier) -> Task:
    """The spec with the members written down, each on a model that this run has."""
    if not earlier.genomes:
        return spec
    names, first = [model.name for model in spec.models], earlier.genomes[0]
    if own := spec.own_starts():
        if (form_of(first), list(texts_of(first))) != (form_of(own[0]), list(texts_of(own[0]))):
            raise InputError(
                f"start_from: its prompts consist of {listed(list(texts_of(first)))}, and yours of "
                f"{listed(list(texts_of(own[0])))}. Leave yours out, and its recommended prompt is the start."
            )
    elif form_of(first) == ("messages" if spec.pipeline else "parts"):
        raise InputError(
            f"start_from: its prompts are {form_of(first)}, which {'no' if spec.pipeline else 'a'} pipeline takes."
        )
    members = []
    for genome in earlier.genomes:
        model = model_of(genome) if model_of(genome) in names else next(iter(names), None)
        if own:
            genome = {**_without_old_rules(genome, own[0], earlier), "fixed": own[0].get("fixed")}
        members.append(Inherited.model_validate({**genome, "task_model": model}))
    task = {} if own else earlier.task
    frozen = list(dict.fromkeys([*spec.frozen, *(task.get("frozen") or ())]))
    kept = task.get("keep") and [rule for rule in task["keep"] if any(rule in t for t in texts_of(first).values())]
    keep = kept if spec.keep is None else spec.keep
    return spec.model_copy(update={"inherited": members, "frozen": frozen, "keep": keep})


def under_the_users_rules(spec: PromptTask, data: Dataset) -> PromptTask:
    """Where the user gives a start too, give each inherited member that start's fixed messages and rules."""
    members = []
    for genome in (each.genome() for each in spec.inherited):
        for start in spec.own_starts()[:1]:
            for name, text in texts_of(start).items():
                new = text if name in start.get("fixed", ()) else texts_of(genome)[name]
                for rule in (each for each in spec.protected() if each in text):
                    new = new if rule in new else with_rule(new, rule, data)
                genome = dict(with_text(genome, name, new))
        members.append(Inherited.model_validate(genome))
    return spec.model_copy(update={"inherited": members})


def _without_old_rules(genome: Genome, start: Genome, earlier: Earlier) -> Genome:
    """A rule that the user has removed or reworded since the earlier run must not come back with its members."""
    for name, text in texts_of(genome).items():
        for rule in (*(earlier.task.get("keep") or ()), *(earlier.task.get("frozen") or ())):
            if rule in text and rule not in texts_of(start)[name]:
                text = Stretch(*text.partition(rule)).removed()
        genome = with_text(genome, name, text if text.strip() else texts_of(start)[name])
    return genome


def _of_a_run(path: Path, most: int) -> Earlier:
    result = folders.read_result(path)
    if not result.front:
        raise InputError(f"start_from: that run is {result.status}, and has no member yet.")
    with closing(folders.read_journal(path)) as journal:
        spec, born = journal.spec(), {each.id: each.genome for past in journal.generations() for each in past.children}
        sets = journal.sets()
    if "examples" not in born[result.best.id]:
        raise InputError(f"start_from: a run of {result.method} has no prompts for a table of rows.")
    names = list(dict.fromkeys(member.id for member in (result.best, *result.front)))
    prompts = {digest(prompt): prompt for name in names if (prompt := _prompt_in(born[name]))}
    if not prompts:
        raise InputError("start_from: the members of that run need no prompt.")
    return Earlier(list(prompts.values())[:most], task_of(spec, rows_of(sets[ONLY_SET])))


def _prompt_in(genome: Genome) -> Genome:
    """The prompt of a whole system, whose other parts are fitted anew. It is empty where the system has none."""
    prompt = {name: part for name, part in genome.items() if name not in SYSTEM_PARTS}
    return prompt if any(map(str.strip, texts_of(genome).values())) else {}


def _of_an_export(saved: dict[str, Any]) -> Earlier:
    """An export without a genome, such as InstOptima's, has its examples within its text."""
    if "genome" in saved:
        return Earlier([Inherited.model_validate(_prompt_in(saved["genome"])).genome()], dict(saved["task"]))
    if "prompt" in saved:
        return Earlier([Inherited(definition=saved["prompt"]).genome()], {})
    [message] = saved["messages"]
    text = message["content"]
    for column, slot in saved["placeholders"].items():
        text = text.replace(slot, f"{{{column}}}")
    return Earlier([Inherited(definition=text).genome()], {"inputs": list(saved["placeholders"])})
