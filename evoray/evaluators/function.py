"""The user's own function as an evaluator. Each actor runs it in a separate process."""

import asyncio
import json
import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

from evoray.engine import USER_CODE, Context, Host, Services
from evoray.formatting import listed
from evoray.runtime.isolation import Call, Isolated, Secrets
from evoray.search.budget import Spend
from evoray.search.outcomes import Outcome


def host_of(
    function: Callable[..., Any],
    build: Callable[[], Callable[..., Any]] | None = None,
    is_reused: bool = True,
    secrets: Secrets | None = None,
) -> Host:
    """Each actor calls the user's `function`, or else what `build` makes of it."""
    from evoray.runtime.code import packed

    return Host(partial(Isolated, packed(build or (lambda: function), function), is_reused, secrets), USER_CODE)


class Function:
    """The hosted function, with a measure of how busy it keeps the actors."""

    def __init__(self, context: Context[Any], services: Services) -> None:
        self.budget, self.services = context.gateway.budget, services
        self.most_seconds = 0.9 * (context.spec.ray.timeout or math.inf)
        """A call ends before `ray.timeout` does, which would cost its actor."""
        self._turns, self._places = asyncio.Semaphore(0), 0
        """A call is charged when it is next in line for an actor, so that a stop does not pay for the whole queue."""
        self.unfinished, self.finished, self.seconds = 0, 0, 0.0
        self.last_finish = time.monotonic()

    async def __call__(
        self, arguments: Sequence[Any], calls: int, seconds: float = math.inf, memory: float | None = None
    ) -> Call:
        """evoray cannot see what the function pays for, so the budget is charged so many `calls`."""
        actors, limits = self.services.actors, (min(seconds, self.most_seconds), memory)
        while self._places <= len(actors.actors):
            self._places += 1
            self._turns.release()
        self.unfinished += 1
        try:
            async with self._turns, self.budget.hold(Spend(calls=calls)) if calls else nullcontext():
                call = await actors.call(Isolated.call, arguments, *limits)
        finally:
            self.unfinished -= 1
        self.last_finish = time.monotonic()
        if not call.error:
            self.finished, self.seconds = self.finished + 1, self.seconds + call.seconds
        return call


def outcome_of(
    result: Any, names: Sequence[str], measured: Mapping[str, float], parts: Collection[str] = ()
) -> Outcome:
    """The outcome of a score, a `(score, feedback)` pair, or a dict. Feedback may be a dict of the named `parts`.

    What the function returns wins over what evoray has `measured`.
    """
    if isinstance(result, tuple | list) and len(result) in (1, 2):
        score, feedback = (*result, None)[:2]
        result = {**(score if isinstance(score, Mapping) else {"score": score}), "feedback": feedback}
    if not isinstance(result, Mapping):
        result = {"score": result}
    if missing := [name for name in names if name not in result and name not in measured]:
        raise ValueError(f"a row's result has no {missing[0]!r}. Set objectives to names among {listed(list(result))}")
    values = {name: float(result.get(name, measured.get(name))) for name in names}
    if not all(map(math.isfinite, values.values())):
        raise ValueError(f"a row's result is not finite: {values}")
    answer, feedback = str(result.get("answer", "")), result.get("feedback") or ""
    if not (isinstance(feedback, Mapping) and parts):
        is_text = not isinstance(feedback, dict | list)
        return Outcome(
            answer, values, str(feedback) if is_text else json.dumps(feedback, ensure_ascii=False, default=str)
        )
    if unknown := [name for name in feedback if name not in parts]:
        raise ValueError(f"a row's feedback is for {unknown[0]!r}, which is no part")
    return Outcome(answer, values, remarks={name: str(text) for name, text in feedback.items() if text})
