"""All files of a member's export."""

from pathlib import Path

from evoray.engine.specs import definition_of, view_of
from evoray.report.verdict import verdict_on
from evoray.storage.export import VERDICT, front_files
from evoray.storage.result import Member, Result


def exported_files(run: Path, result: Result, member: Member, merged: bool = False) -> dict[str, bytes]:
    files = definition_of(result.method).export(run, member, result, merged)
    return {**files, **front_files(result), VERDICT: verdict_on(view_of(result), member).encode()}
