"""The rows as a `prompt` search uses them."""

from evoray.data.dataset import Dataset
from evoray.data.roles import SPARE, with_confirmation, without_leaks

CONFIRMATION_SHARE = 2 / 3
"""The most of train that is kept from the reflections. They need few rows, and a confirmation needs many."""


def rows_of(data: Dataset) -> Dataset:
    return with_confirmation(without_leaks(data), CONFIRMATION_SHARE, SPARE)
