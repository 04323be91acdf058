"""The two errors that evoray explains to its user. Any other exception is a bug."""


class InputError(ValueError):
    """The spec, the data, a model or an endpoint cannot be used as given. The command exits with 2."""


class RunError(RuntimeError):
    """The run cannot continue. Its folder keeps the finished work for `resume`. The command exits with 1."""


class BudgetTooSmall(InputError):
    """A cap is too small for the start, one generation and the final test."""


class Lost(RunError):
    """A value in Ray's object store was lost with the machine that had the only copy."""


def first_of(error: BaseException) -> BaseException:
    return first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
