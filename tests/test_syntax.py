"""Seeded random values survive a spec's YAML and KEY=VALUE arguments, and random junk never crashes either."""

import json
import random
from contextlib import suppress

import pytest
import yaml

from evoray.errors import InputError
from evoray.spec.reading import parse_overrides
from evoray.spec.syntax import parse

PIECES = [*"ab01.-+_:,#&*!|>?%@=~{}[]'\"\\ \t\né饺", ": ", " #", "- ", "<<", "---", "true", "tRue", "no", "null", "1.5"]
JUNK = [*PIECES, "\0", "\r", "\x85", "\ud800", "&x ", "*x", "<<: ", "\\U99999999", "\\x", "%YAML ", "%TAG ", "%ff"]
JUNK += [f"!!{tag} " for tag in ("int", "float", "bool", "map", "seq", "set", "omap", "binary", "timestamp", "str")]


def random_text(rng, pieces=PIECES):
    return "".join(rng.choices(pieces, k=rng.randrange(6)))


def random_value(rng, depth=2):
    if depth and rng.random() < 0.5:
        items = [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
        return rng.choice([items, {random_text(rng): item for item in items}])
    number = rng.uniform(-1, 1) * 10.0 ** rng.randint(-20, 20)
    return rng.choice([None, True, False, rng.randint(-999, 999), number, *(random_text(rng) for _ in range(5))])


def test_a_saved_spec_is_read_back_with_the_same_values_and_types():
    for seed in range(200):
        spec = {"key": random_value(rng := random.Random(seed))}
        text = yaml.safe_dump(spec, sort_keys=False, allow_unicode=True, default_flow_style=rng.random() < 0.5)
        assert repr(parse(text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])), "spec.yaml")) == repr(spec), text


def test_an_argument_written_as_json_gives_that_value():
    for seed in range(200):
        value = random_value(random.Random(seed))
        assert repr(parse_overrides([f"a.b={json.dumps(value, ensure_ascii=False)}"])) == repr({"a.b": value})


@pytest.mark.parametrize("text", ["yes", "no", "on", "007", "1:30", "2024-05-01", "0x1F", "1_000", "a=b", "C:\\new"])
def test_an_argument_that_may_be_a_label_or_a_path_stays_as_typed(text):
    assert parse_overrides([f"key={text}"]) == {"key": text}


def test_junk_gives_a_value_or_an_input_error():
    for seed in range(1000):
        rng = random.Random(seed)
        text = rng.choice(["{}", '"{}"', "[{}]", "a: {}"]).format(random_text(rng, JUNK))
        with suppress(InputError):
            parse_overrides([f"key={text}"])
        with suppress(InputError):
            parse(text.encode(errors="surrogatepass"), "spec.yaml")
