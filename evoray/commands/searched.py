"""What `evaluate` has to know of a search. An export carries that too, without any of the rows."""

import json
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from evoray.data.dataset import Dataset, Sets
from evoray.data.roles import roles_of
from evoray.engine.specs import recorded_spec
from evoray.errors import InputError
from evoray.prompts.genome import prompt_of
from evoray.prompts.messages import Message, chat_genome
from evoray.prompts.rows import rows_of
from evoray.search.candidates import Candidate, Genome, Score, digest
from evoray.spec.common import ONLY_SET
from evoray.storage import folder as folders
from evoray.storage.export import PROMPT, json_bytes
from evoray.storage.result import Member, Result

EVALUATION = "evaluation.json"
EDITABLE = ("messages", "parts", "prompt")
"""The keys of prompt.json in which an edit is evaluated. Any other edit is refused, since it would go unseen."""
FITTED = ("label_bias", "calibrated_for", "unmatched")


@dataclass(frozen=True)
class Searched:
    result: Result
    spec: Any
    sets: Sets
    facts: Mapping[str, Any]
    candidates: Mapping[str, Candidate]
    edits: Sequence[str] = ()
    """What has changed since the search, other than code."""


def of_a_run(run: Path) -> Searched:
    result = folders.read_result(run)
    with closing(folders.read_journal(run)) as journal:
        candidates = {child.id: child for each in journal.generations() for child in each.children}
        return Searched(
            result, recorded_spec(journal.spec()), journal.sets(), journal.facts_of_the_models(), candidates
        )


def evaluation_file(searched: Searched, member: Member, files: Mapping[str, bytes]) -> bytes:
    result, data, start = searched.result, searched.sets[ONLY_SET], searched.result.baseline
    assert start
    own: dict[str, Any] = {"front": [member], "recommended": member.id, "baselines": {}, "task": None}
    own |= {"mistakes": None, "changes": None} | ({} if member.id == result.recommended else {"confirmation": None})
    spec = searched.spec.model_dump(exclude={"start_from", "ray", "track"})
    saved = {
        "format": 1,
        "spec": spec | {"data": spec["data"] | {"path": EVALUATION}, "inherited": spec["inherited"][:1]},
        "data": asdict(replace(data, splits={}, notes=(), rated=(), earlier=roles_of(rows_of(data)))),
        "facts": searched.facts,
        "result": result.model_copy(update=own).model_dump(mode="json"),
        "members": {each.id: _saved(searched.candidates[each.id]) for each in (member, start)},
        "written": _digests(files),
    }
    return json_bytes(saved)


def of_an_export(folder: Path) -> Searched:
    """The exported member is the recommended one, with its prompt as prompt.json now has it."""
    try:
        saved = json.loads((folder / EVALUATION).read_bytes())
        files = {name: (folder / name).read_bytes() for name in saved["written"] if (folder / name).is_file()}
        prompt, now = json.loads(text := (folder / PROMPT).read_bytes()), _digests(files | {PROMPT: text})
        result, data = Result.model_validate(saved["result"]), Dataset(**saved["data"])
        candidates = {name: _candidate(name, each) for name, each in saved["members"].items()}
        edited = [name for name in now if now[name] != saved["written"].get(name)]
        editable = () if "omit_line_if_empty" in prompt else [f"{PROMPT}: {key}" for key in EDITABLE]
        unseen = [name for name in edited if name not in editable]
        if edited and not unseen:
            genome = _edited(candidates[result.best.id].genome, prompt)
            best = result.best.model_copy(update={"id": "edited", "text": prompt_of(genome).text(data)})
            candidates[best.id] = replace(candidates[result.best.id], id=best.id, genome=genome)
            result = result.model_copy(update={"front": [best], "recommended": best.id, "confirmation": None})
        spec, facts = saved["spec"], saved["facts"]
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{folder} is not a whole export ({str(error)[:200]}). Export the member again.") from None
    if unseen:
        raise InputError(
            f"{unseen[0]} has been edited, which `evaluate` would not see. It scores the messages in {PROMPT}, and "
            "takes another model as model.name. Undo the edit, or give the new text to a new run."
        )
    return Searched(result, recorded_spec(spec), {ONLY_SET: data}, facts, candidates, edited)


def with_stand_ins(data: Dataset) -> Dataset:
    """An export has no rows. What is inferred from the train answers, such as their length, comes from the new ones."""
    rows = [{**row, data.inputs[0]: f"stand-in {place}"} for place, row in enumerate([*data.splits["test"]] * 2)]
    return replace(data, splits={**data.splits, "train": rows[: len(rows) // 2], "validation": rows[len(rows) // 2 :]})


def _saved(member: Candidate) -> dict[str, Any]:
    details = {name: each for name, each in member.score.details.items() if name in FITTED}
    return {"genome": member.genome, "values": member.score.values, "details": details}


def _candidate(name: str, saved: Mapping[str, Any]) -> Candidate:
    return Candidate(name, 0, "", (), saved["genome"], Score(saved["values"], details=saved["details"]))


def _edited(genome: Genome, prompt: Mapping[str, Any]) -> Genome:
    """The examples stand within the exported text."""
    rest = {name: each for name, each in {**genome, "examples": []}.items() if name != "definition"}
    if "messages" not in prompt:
        return rest | ({"parts": prompt["parts"]} if "parts" in prompt else {"definition": prompt["prompt"]})
    messages = [Message.model_validate({key: each[key] for key in ("role", "content")}) for each in prompt["messages"]]
    for column, slot in prompt["placeholders"].items():
        messages = [e.model_copy(update={"content": e.content.replace(slot, f"{{{column}}}")}) for e in messages]
    return rest | chat_genome(messages)


def _digests(files: Mapping[str, bytes]) -> dict[str, str]:
    """Of each key of prompt.json, and of each other file with a part of the prompt, whatever its line endings."""
    found = {f"{PROMPT}: {key}": digest(value) for key, value in json.loads(files[PROMPT]).items()}
    texts = (name for name in files if name != PROMPT and name.endswith((".txt", ".json")) and "/" not in name)
    return found | {name: digest(files[name].decode("utf-8-sig").split()) for name in texts}
