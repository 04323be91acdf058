"""Upgrading the journals and specs of formats 1 and 2. Nothing is deleted."""

import json
import sqlite3
from typing import Any

from evoray.data.dataset import SPLITS
from evoray.search.candidates import Genome
from evoray.search.trials import score_key
from evoray.spec.language_model import OPENAI_KEY, ROLES, reach

DOUBTFUL = ("unanswered: ", "answered with no", "cut off", "not rated", "HTTP 5", "timeout", "no connection")
"""Phrases in the caveats of rows that format 1 counted as wrong, although they may be right."""


def upgraded_spec(values: dict[str, Any]) -> dict[str, Any]:
    """Format 1 recorded OPENAI_API_KEY for any URL, and gave the operator and the judge the task's `extra_body`.

    Its `mutation.share` was a share of all weights.
    """
    if isinstance(mutation := values.get("mutation"), dict) and "share" in mutation:
        values = values | {"mutation": {"reach": "all"} | mutation}
    roles = {role: dict(values[role]) for role in ROLES if "extra_body" in values.get(role, ())}
    for role, model in roles.items():
        if model.get("api_key_env") == OPENAI_KEY:
            model["api_key_env"] = None
        if role != "model" and model["extra_body"] == values["model"].get("extra_body"):
            model["extra_body"] = reach(model)["extra_body"]
    return values | roles


def mark_doubtful_scores(db: sqlite3.Connection, spec: dict[str, Any]) -> None:
    """Mark format 1's replies and scores that must be redone, so that a start and its challenger are scored alike.

    Regrading a complete reply costs no call, since the replies are recorded.
    """
    db.execute(
        "UPDATE calls SET reply = json_set(reply, '$.unanswered', json('true')) WHERE role != 'operator' AND "
        "(json_extract(reply, '$.failure') IS NOT NULL OR json_extract(reply, '$.cut_off') AND ?)",
        ["scoring" in spec],
    )
    db.execute("ALTER TABLE candidates ADD COLUMN reason TEXT")
    matched = spec.get("scoring") == "generate" and spec.get("finetune", "none") == "none"
    doubtful = " OR ".join(["instr(score, ?)"] * len(DOUBTFUL))
    mark = "SET score = json_set(score, '$.unanswered', json('[0]'))"
    db.execute(f"UPDATE scores {mark} WHERE ? OR {doubtful}", [matched, *DOUBTFUL])
    if "scoring" in spec:
        db.execute(f"UPDATE candidates {mark} WHERE instr(json_extract(score, '$.caveats'), 'unanswered: ')")


def with_named_parts(genome: Genome) -> Genome:
    """Until format 3, the recipe for some weights was the whole genome, and not its part `weights`."""
    return {"weights": genome} if "groups" in genome else genome


def name_weight_parts(db: sqlite3.Connection) -> None:
    """Rewrite those genomes, and move their scores to the new keys. A key may begin with the number of a series."""
    keys: dict[str, str] = {}
    for name, saved in db.execute("SELECT id, genome FROM candidates").fetchall():
        if (new := with_named_parts(old := json.loads(saved))) is not old:
            db.execute("UPDATE candidates SET genome = ? WHERE id = ?", [json.dumps(new), name])
            keys |= {score_key(old, split): score_key(new, split) for split in (*SPLITS, "confirmation")}
    for (key,) in db.execute("SELECT key FROM scores").fetchall():
        if (old_key := key.rpartition(":")[2]) in keys:
            db.execute("UPDATE scores SET key = ? WHERE key = ?", [key.replace(old_key, keys[old_key]), key])
