"""What is asked of a language model and what it answers, wherever it runs."""

from collections.abc import Callable, Collection, Coroutine
from dataclasses import dataclass, field
from itertools import cycle

from evoray.spec.language_model import LIMIT_NAMES

TOO_LONG = "too long for the model"
NO_ROOM = "cut off before any answer (raise max_tokens)"
LIMIT_REFUSED = "max_tokens is too high for the model"
MIN_P = 0.1
"""Embedded sampling ignores tokens below this share of the likeliest one's probability. The tail is nonsense."""


@dataclass(frozen=True)
class Request:
    turns: tuple[str, ...]
    """User and assistant in turn, first and last the user. No system message: some chat templates refuse one."""
    max_tokens: int
    temperature: float = 0.0
    seed: int = 0
    has_answer: Callable[[str], bool] | None = field(default=None, compare=False)
    """Whether a reply that was cut off will do all the same. Without it, only a whole reply does."""

    @property
    def messages(self) -> list[dict[str, str]]:
        return [{"role": role, "content": turn} for role, turn in zip(cycle(("user", "assistant")), self.turns)]

    @property
    def size(self) -> int:
        """The size of all turns in bytes."""
        return sum(len(turn.encode(errors="replace")) for turn in self.turns)


@dataclass(frozen=True)
class Reply:
    text: str = ""
    cut_off: bool = False
    failure: str | None = None
    """Why the model gave no answer at all."""
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """The input tokens that the server read from its cache."""
    cache_write_tokens: int = 0
    """The input tokens that the server wrote to its cache."""
    unanswered: bool = False
    """The failure says nothing of the request, as when the server is at fault, so the request is worth repeating."""


def limit_name(dropped: Collection[str]) -> str:
    """The name of a reply's limit: today's, unless a server has refused or ignored it and takes the older one."""
    older, newer = LIMIT_NAMES
    return older if newer in dropped and older not in dropped else newer


def rough_tokens(text: str) -> int:
    """Estimate a text's tokens where no tokenizer is at hand."""
    return len(text.encode(errors="replace")) // 4 + 1


Ask = Callable[[Request], Coroutine[None, None, Reply]]
