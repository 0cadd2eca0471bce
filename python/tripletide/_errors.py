"""Exceptions and warnings."""

import sys
import warnings


class Error(Exception):
    """A call has failed, or a query has stopped. `line` and `column` are given where they are known."""

    def __init__(self, message: str, line: int | None = None, column: int | None = None) -> None:
        super().__init__(message)
        self.line, self.column = line, column


class QueryError(Error, ValueError):
    """A query, a mapping or a rule is faulty."""


class DataError(Error, ValueError):
    """A stream, static data or an ontology is faulty, or cannot be read."""


class Notice(UserWarning):
    """Something is probably not as it was meant to be."""


class Contradiction(Notice):
    """Some facts cannot all be true. The query goes on."""


def warn(message: str, is_contradiction: bool) -> None:
    """Warns at the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, Contradiction if is_contradiction else Notice, stacklevel=level)
