"""The regions of a text that may change, and what kind of text it is."""

import ast
import json
import re
import warnings

from evoray.search.operators import Rejected

START, END = "EVOLVE-BLOCK-START", "EVOLVE-BLOCK-END"
REGION = re.compile(rf"(?m)^(.*{START}.*\n)((?:.*\n)*?)(?=.*{END})")


def regions_of(text: str) -> list[str]:
    return [found[2] for found in REGION.finditer(text)]


def are_paired(text: str) -> bool:
    return text.count(START) == text.count(END) == len(regions_of(text))


def with_regions(text: str, regions: list[str]) -> str:
    if len(regions) != len(regions_of(text)) or any(START in each or END in each for each in regions):
        raise Rejected("lost a marker")
    new = iter(regions)
    return REGION.sub(lambda found: found[1] + next(new), text)


def frame_of(text: str) -> str:
    """All that may not change, which is nothing in a text without markers."""
    return REGION.sub(r"\1", text) if START in text else ""


def suffix_of(text: str) -> str:
    """`.json` or `.py` where the text parses as that, and else `.txt`. Parsing runs nothing."""
    try:
        if isinstance(json.loads(text), dict | list):
            return ".json"
    except (ValueError, RecursionError):
        pass
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ".txt"
    return ".py" if any(not isinstance(each, ast.Expr | ast.AnnAssign) for each in statements) else ".txt"


def is_program(text: str) -> bool:
    """A few assignments may as well be a configuration file, whose values need not stay valid Python."""
    return suffix_of(text) == ".py" and bool(re.search(r"(?m)^(?:def|class|import|from) ", text))
