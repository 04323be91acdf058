"""SQL queries, compared by their syntax trees. sqlglot only parses them, and no query is ever run."""

import logging
import re
from collections import Counter
from functools import lru_cache
from typing import Any

from evoray.matching.texts import FENCED, unwrapped

DIALECTS = ("mysql", "postgres", "sqlite", "tsql")
"""Two queries are the same if they match in any of these dialects, which differ mainly in quoting."""
STATEMENTS = (
    r"\b(?:select\b|with (?:recursive )?\w+(?: as)? ?\(|insert into\b|update \S+ set\b|delete from\b|create table\b)"
)
STATEMENT = re.compile(STATEMENTS, re.IGNORECASE)
OPENING = re.compile(rf"(?im)(?:^|: |\bis |(?=`)) {{0,40}}`?(?={STATEMENTS})")
ENDING = re.compile(r";(?: *\n|\Z)|\n\n(?=[A-Z][a-z]+:? )")
"""A semicolon at the end of a line, or a paragraph of prose."""
LONGEST, DEEPEST = 10_000, 12  # characters, and nested brackets
OPTIONAL = ("AS", "ASC", "INNER", "OUTER")
SPARE_KEYWORDS = 6
"""A right query may have this many keywords more than the true one, since an alias may be spelled like one."""


def is_query(text: str) -> bool:
    """Whether a text is a statement on a table, unlike "Select all"."""
    is_likely = STATEMENT.match(text) and re.search(r"(?i)\b(?:from|into|set|table)\b", text)
    return bool(is_likely) and any(_canonical(text, dialect) for dialect in DIALECTS)


def query_in_reply(reply: str, cut_off: bool = False) -> str | None:
    """The last fenced statement, or else the first that opens a line or follows a colon, up to where it ends."""
    text, cut_off = unwrapped(reply, cut_off)
    if fenced := [each for each in FENCED.findall(text) if STATEMENT.search(each)]:
        return None if cut_off and text.count("```") % 2 else fenced[-1].strip()
    if not (start := OPENING.search(text)):
        return None
    query, *rest = ENDING.split(text[start.end() :], maxsplit=1)
    query = query.partition("`")[0] if start[0].endswith("`") else query
    return None if cut_off and not rest else query.strip().removesuffix(".")


def are_same(said: str, true: str) -> bool:
    """Compare queries, ignoring case, spacing, quotes, table aliases, and the order of conditions and their sides."""
    # sqlglot's time doubles with each JOIN that has no ON, so a reply that repeats itself is not even parsed.
    if (_keywords(said) - _keywords(true)).total() > SPARE_KEYWORDS:
        return False
    return any((tree := _canonical(true, dialect)) and tree == _canonical(said, dialect) for dialect in DIALECTS)


@lru_cache(maxsize=4096)
def _canonical(query: str, dialect: str) -> str | None:
    if len(query) > LONGEST or _depth(query) > DEEPEST:
        return None
    import sqlglot
    from sqlglot import exp

    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    try:
        (tree,) = filter(None, sqlglot.parse(query, dialect))
        for name in tree.find_all(exp.Identifier):
            name.set("this", name.name.casefold())
            name.set("quoted", False)
        _name_tables(tree)
        for node in reversed(list(tree.walk())):
            _normalize(node)
        return tree.sql(comments=False)
    except Exception:  # On odd text, sqlglot raises more than its own errors.
        return None


def _keywords(query: str) -> Counter[str]:
    """How often each SQL keyword occurs, except for the optional ones."""
    from sqlglot import Tokenizer

    words = re.findall(r"(?<![\w.])[A-Z]+(?![\w.])", query.upper())
    return Counter(word for word in words if word in Tokenizer.KEYWORDS and word not in OPTIONAL)


def _depth(query: str) -> int:
    depth = deepest = 0
    for bracket in re.findall(r"[()\[\]{}]", query):
        depth = depth + 1 if bracket in "([{" else max(0, depth - 1)
        deepest = max(deepest, depth)
    return deepest


def _name_tables(tree: Any) -> None:
    """Name each table by its position, so that aliases do not matter. With one table, columns need no table name."""
    from sqlglot import exp
    from sqlglot.optimizer.scope import traverse_scope

    renamed: list[tuple[Any, str, str | None]] = []
    for number, scope in enumerate(traverse_scope(tree)):
        for place, (alias, (node, _)) in enumerate(scope.selected_sources.items()):
            name = f"t{number}_{place}"
            renamed.append((node if isinstance(node, exp.Table) else node.parent, "alias", name))
            for column in scope.find_all(exp.Column):
                if column.table == alias:
                    renamed.append((column, "table", name if len(scope.selected_sources) > 1 else None))
            # A subquery may refer to this table too.
            inner = (each for each in scope.columns if each.parent_select is not scope.expression)
            renamed += [(column, "table", name) for column in inner if column.table == alias]
    for node, key, given in renamed:
        identifier = exp.to_identifier(given)
        node.set(key, exp.TableAlias(this=identifier) if key == "alias" else identifier)


def _normalize(node: Any) -> None:
    """Rewrite a node in its canonical form. Its children have already been rewritten."""
    from sqlglot import exp

    mirrored = {exp.GT: exp.LT, exp.GTE: exp.LTE}
    if type(node) in mirrored:
        node.replace(mirrored[type(node)](this=node.expression, expression=node.this))
    elif isinstance(node, exp.EQ | exp.NEQ) and not isinstance(node.parent, exp.Update):
        left, right = sorted([node.this, node.expression], key=str)
        node.set("this", left)
        node.set("expression", right)
    elif isinstance(node, exp.And | exp.Or) and type(node.parent) is not type(node):
        join = exp.and_ if isinstance(node, exp.And) else exp.or_
        node.replace(join(*sorted(node.flatten(), key=str)))
    elif isinstance(node, exp.Ordered) and not node.args.get("desc"):
        node.set("desc", None)
    elif isinstance(node, exp.Join) and node.kind in ("INNER", "OUTER"):
        node.set("kind", None)
    elif isinstance(node, exp.Select):
        _inline_aliases(node)


def _inline_aliases(select: Any) -> None:
    """Drop the names that the outermost query gives to its results, which do not change its rows."""
    from sqlglot import exp

    if select.parent is not None:
        return
    named = {each.alias: each.this for each in select.expressions if isinstance(each, exp.Alias)}
    for clause in filter(None, map(select.args.get, ("order", "having", "group"))):
        for column in list(clause.find_all(exp.Column)):
            if not column.table and column.name in named and not column.find_ancestor(exp.AggFunc):
                column.replace(named[column.name].copy())
    select.set("expressions", [each.unalias() for each in select.expressions])
