"""One sitting of a run, new or resumed: the same steps either way, with finished work read from the journal."""

import sqlite3
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from evoray.data.dataset import SPLITS, Dataset
from evoray.driver.events import EventLoop
from evoray.errors import InputError, RunError
from evoray.llm.budget import Exhausted
from evoray.report.progress import Progress
from evoray.runs.folder import RESULT, RunFolder, read_result
from evoray.runs.result import Member, Result, Status, Usage
from evoray.search.interfaces import Barren, Crashed, Generation, Stalled
from evoray.search.recommendation import Recommendation
from evoray.spec.common import Spec

if TYPE_CHECKING:
    from evoray.driver.site import Site


class Run(ABC):
    """What runs of all methods do alike."""

    spec: Spec
    cure = ""
    """What to try when the operators make no valid child."""
    cap: str | None = None
    """The key of the budget that has ended the work."""
    halt: str | None = None
    """Why the search ended before its last generation, where that was no cap."""
    recommendation: Recommendation | None = None
    site: "Site | None" = None
    """What a sweep has arranged."""

    def __init__(self, folder: RunFolder, sets: Mapping[str, Dataset], progress: Progress) -> None:
        self.folder, self.journal, self.sets, self.progress = folder, folder.journal, sets, progress
        self.past = self.journal.generations()
        self.rejected = sum(map(_rejected, self.past), Counter[str]())
        self._began = time.monotonic() - self.journal.fact("seconds", 0.0)
        self.earlier = read_result(folder.path) if self.past and (folder.path / RESULT).exists() else None
        """The result as this sitting found it, whose test scores stand until there are new ones."""

    @abstractmethod
    def search(self, loop: EventLoop) -> None:
        """Start what the method needs, evolve, and score the test split."""

    @abstractmethod
    def findings(self) -> dict[str, Any]:
        """The method's fields of the result, as they stand."""

    def drive(self) -> Result:
        try:
            with self.journal.keeping_time(self._seconds), EventLoop() as loop:
                self.search(loop)
            return self.publish("stopped" if self.cap or self.halt else "finished", self.halt)
        except Exhausted as exhausted:
            self.cap = str(exhausted)
            return self.publish("stopped")
        except Stalled as stalled:
            self.journal.forget_dead_ends("operator" if isinstance(stalled, Barren) else None)
            forms = {Barren: f"{stalled} {self.cure}", Crashed: f"A call that the run needs {stalled}."}
            message = forms.get(type(stalled), str(stalled))
            self.publish("failed", message)
            raise RunError(message) from None
        except InputError:
            raise
        except Exception as error:
            # On a full disk the last result stays, and the first error is the one to tell.
            with suppress(RunError, sqlite3.OperationalError):
                self.publish("failed", str(error) if isinstance(error, RunError) else repr(error))
            raise
        except BaseException:
            self.publish("stopped")
            raise

    def commit(self, generation: Generation) -> None:
        self.journal.commit(generation)
        self.past.append(generation)
        self.rejected += _rejected(generation)
        self.progress.generation(generation, self.spec.generations, self.publish("running"))

    def publish(self, status: Status, error: str | None = None) -> Result:
        seconds, findings = self._seconds(), self.findings()
        findings.setdefault("rows", {split: sum(len(d.splits[split]) for d in self.sets.values()) for split in SPLITS})
        findings.setdefault("recommended", findings["front"][0].id if findings["front"] else None)
        if (start := findings["baseline"]) and findings["recommended"] == start.id not in _ids(findings["front"]):
            findings["front"].append(start)
        if not any(each.test for each in findings["front"] if each.id == findings["recommended"]):
            findings |= self._earlier_tests(findings["front"])
        findings.setdefault("generations", max(0, len(self.past) - 1))
        result = Result(
            status=status,
            error=error,
            cap=self.cap,
            method=self.spec.method,
            rejected=dict(self.rejected.most_common()),
            usage=Usage(**self.journal.usage(), seconds=seconds),
            **findings,
        )
        self.journal.set_fact("seconds", seconds)
        self.folder.write_result(result)
        return result

    def _seconds(self) -> float:
        return round(time.monotonic() - self._began, 1)

    def _earlier_tests(self, front: Sequence[Member]) -> dict[str, Any]:
        """The fields that keep an earlier sitting's tested members and its verdict beside the front of now."""
        earlier = self.earlier
        if not (earlier and earlier.front and earlier.best.test):
            return {}
        members = {each.id: each for each in (*front, *(each for each in earlier.front if each.test))}
        kept = ("baseline", "baselines", "recommended", "confirmation", "gain", "mistakes")
        return {name: getattr(earlier, name) for name in kept} | {"front": list(members.values())}


def _ids(members: Sequence[Member]) -> set[str]:
    return {each.id for each in members}


def _rejected(generation: Generation) -> Counter[str]:
    failed = (child.score.error for child in generation.children if child.score.error)
    return Counter(generation.rejections) + Counter(failed)
