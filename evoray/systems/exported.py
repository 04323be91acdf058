"""An exported system, which answers rows as it did when evoray scored it."""

import json
import runpy
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

import numpy as np
from safetensors.numpy import load_file

from evoray.data.cells import folded, text_of, without_thoughts
from evoray.systems.features import Table, Tensors, chances, features, one_hot, reply_features, scores
from evoray.systems.retrieval import Index, likeliest, with_retrieved

Row = Mapping[str, object]
SYSTEM, INDEX, SCRIPT = "system.json", "index.json", "send.py"
MODEL, CHEAP_MODEL = "model", "cheap_model"
"""The folders of the prompts, each of which is an ordinary export."""
CALLS_AT_ONCE, ROWS_AT_ONCE = 8, 1024
REFUSED, PAUSES = (400, 413, 422), (1, 4, 15, 60)
"""The statuses with which a server refuses one row, and the seconds before each retry of a call that found it busy."""


class System:
    def __init__(self, folder: Path) -> None:
        """A model is loaded when the first row needs it."""
        self.folder, self.settings = folder, json.loads((folder / SYSTEM).read_bytes())
        self.labels = self.settings.get("labels", [])
        self._script = cache(lambda name: runpy.run_path(str(folder / name / SCRIPT)))
        self._tensors: Callable[[str], Tensors] = cache(lambda name: load_file(folder / f"{name}.safetensors"))

    def answers(self, rows: Sequence[Row], base_url: str | None = None) -> list[str]:
        needed = set(self.settings["inputs"]).difference(self.settings["optional"])
        for number, row in enumerate(rows):
            if missing := sorted(needed.difference(row)):
                raise KeyError(f"row {number} has the columns {list(row)}, and lacks {missing}")
        parts = (rows[start : start + ROWS_AT_ONCE] for start in range(0, len(rows), ROWS_AT_ONCE))
        return [answer for part in parts for answer in self._answers(part, base_url)]

    def _answers(self, rows: Sequence[Row], base_url: str | None) -> list[str]:
        settings, texts = self.settings, [text_of(row, self.settings["inputs"]) for row in rows]
        known = self._features(texts) if "terms" in settings["files"] else None
        signals, answers = list[Table](), [""] * len(rows)
        confidence: Table = np.zeros(len(rows))
        if settings.get("retrieved") or settings.get("shortlist"):
            rows = self._with_retrieved(rows, known)
        if "student" in settings:
            signals.append(scores(self._tensors("student"), known))
            if "tuned" in settings["files"]:
                signals.append(self._tuned(texts))
            student = chances(settings["student"], signals)
            answers, confidence = self._labels(student), student.max(axis=1)
        elif "router" in settings["files"]:
            replies = self._asked(CHEAP_MODEL, "written", rows, base_url)
            answer, router = self._script(CHEAP_MODEL)["answer"], self._tensors("router")
            answers = [answer(text, row, cut_off) for row, (text, cut_off) in zip(rows, replies, strict=True)]
            _, read = reply_features(router, texts, [without_thoughts(text) for text, _ in replies])
            confidence = scores(router, read)[:, 0]
        if unsure := np.flatnonzero(confidence < settings["threshold"]).tolist():
            later = self._last_stage([rows[place] for place in unsure], [each[unsure] for each in signals], base_url)
            for place, each in zip(unsure, later, strict=True):
                answers[place] = each
        return answers

    def _last_stage(self, rows: Sequence[Row], signals: Sequence[Table], base_url: str | None) -> list[str]:
        if "readout" in self.settings:
            return self._labels(chances(self.settings["blend"], [*signals, self._readout(rows)]))
        if "agreement" in self.settings:
            known = {folded(label): label for label in self.labels}
            texts = (without_thoughts(text) for text, _ in self._asked(MODEL, "written", rows, base_url))
            return [known.get(folded(text), text) for text in texts]
        answers = self._asked(MODEL, "send", rows, base_url)
        if "blend" in self.settings:
            return self._labels(chances(self.settings["blend"], [*signals, one_hot(answers, self.labels)]))
        return answers

    def _asked(self, name: str, function: str, rows: Sequence[Row], base_url: str | None) -> list[Any]:
        script = self._script(name)
        if "request" not in script["PROMPT"]:
            return list(map(script[function], rows))
        ask = partial(script[function], base_url=base_url or script["PROMPT"]["base_url"])
        with ThreadPoolExecutor(CALLS_AT_ONCE) as threads:
            return list(threads.map(partial(_reply, ask, ("", False) if function == "written" else ""), rows))

    def _labels(self, table: Table) -> list[str]:
        return [self.labels[place] for place in table.argmax(axis=1)]

    def _features(self, texts: Sequence[str]) -> Any:
        if not self.settings["encoder"]:
            return features(self._tensors("terms"), texts)
        from evoray.systems.encoding import vectors

        return features(self._tensors("terms"), texts, vectors(*self._encoder, texts))

    def _tuned(self, texts: Sequence[str]) -> Table:
        from evoray.systems.encoding import tuned_scores

        return tuned_scores(self._classifier, self._encoder[1], texts)

    def _readout(self, rows: Sequence[Row]) -> Table:
        from evoray.systems.encoding import states

        script, settings = self._script(MODEL), self.settings
        found = states(script["MODEL"], list(map(script["tokens"], rows)), settings["readout"], settings["context"])
        return scores(self._tensors("readout"), found.reshape(len(rows), -1))

    def _with_retrieved(self, rows: Sequence[Row], known: Any) -> list[Row]:
        examples, shortlists = [list[str]()] * len(rows), [""] * len(rows)
        if count := self.settings.get("retrieved"):
            examples = self._index.nearest(known, count)
        if count := self.settings.get("shortlist"):
            shortlists = likeliest(scores(self._tensors("student"), known), self.labels, count)
        return with_retrieved(rows, examples, shortlists)

    @cached_property
    def _index(self) -> Index:
        saved = json.loads((self.folder / INDEX).read_bytes())
        dense = self._tensors("index")["vectors"] if self.settings["encoder"] else None
        return Index(features(self._tensors("terms"), saved["texts"], dense), saved["examples"])

    @cached_property
    def _encoder(self) -> tuple[Any, Any]:
        from evoray.systems.encoding import load_encoder

        return load_encoder(self.settings["encoder"])

    @cached_property
    def _classifier(self) -> Any:
        from evoray.systems.encoding import Classifier

        return Classifier(self._encoder[0], len(self.labels), self._tensors("tuned"))


def _reply(ask: Callable[[Row], Any], empty: Any, row: Row, pauses: Sequence[float] = PAUSES) -> Any:
    """A refused row has an `empty` reply, as it had when the system was scored."""
    try:
        return ask(row)
    except HTTPError as error:
        if error.code in REFUSED:
            warnings.warn(f"The model refused a row, so its reply counts as empty: {error}", stacklevel=1)
            return empty
        if not pauses or (error.code < 500 and error.code != 429):
            raise
    time.sleep(pauses[0])
    return _reply(ask, empty, row, pauses[1:])
