"""The semantic space: containers of entries that agents write, wait for and take."""

import copy
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from . import _native
from ._engine import seconds
from ._errors import Error
from ._sources import Text, prepare, query_source

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

Span = float | timedelta | None
"""Seconds, or `None` for no limit."""


@dataclass(frozen=True)
class Entry:
    """A graph with a root node, and what follows from it and its container's ontology."""

    id: int
    root: str
    triples: list[tuple[Any, Any, Any]]
    inferred: list[tuple[Any, Any, Any]]
    key: str | None
    labels: list[str]
    written: datetime

    def values(self, property: str) -> list[Any]:
        """The root's values for a property, asserted and then inferred."""
        return [
            value for *about, value in self.triples + self.inferred if about == [self.root, str(property)]
        ]


class Choice(TypedDict, total=False):
    """An entry must match all that are given. The oldest come first, unless a selector orders them."""

    context: Any
    """What the selector sees in `GRAPH ?context`."""
    key: str | None
    label: str | None
    type: str | None
    lifo: bool
    count: int | Literal["all"]
    """Exactly this many. The default is 1, or all for `test`."""
    at_most: int | None
    timeout: Span
    """How long to wait for them. The default is not at all."""


class Space:
    """The containers of a data directory, or without one of a temporary directory. Threads can share it."""

    def __init__(self, directory: str | os.PathLike[str] | None = None) -> None:
        self._temporary = None
        if directory is None:
            self._temporary = TemporaryDirectory(prefix="tripletide-")
            directory = self._temporary.name
        self._native = _native.Space(os.fspath(directory))

    def create(
        self, container: str, *, ontology: Any = None, max_size: int | None = None, durable: bool = True
    ) -> None:
        """Makes a container, or changes its settings."""
        self._native.create(
            container, max_size, durable, None if ontology is None else prepare(ontology, "ontology")
        )

    def destroy(self, container: str) -> None:
        """Removes a container and its entries."""
        self._native.destroy(container)

    def containers(self) -> list[str]:
        """The names of the containers."""
        return self._native.containers()

    def write(
        self,
        container: str,
        *values: Any,
        root: str | None = None,
        key: str | None = None,
        labels: Sequence[str] = (),
        lease: Span = None,
        timeout: Span = 0,
    ) -> list[Entry]:
        """Adds an entry for each graph, text, `Path` or record: all or none. A full container is waited for."""
        data = [prepare(value, "entry", may_be_path=False) for value in values]
        writing = {"root": root, "key": key, "labels": labels, "lease": seconds(lease)}
        return [
            Entry(**members) for members in self._native.write(container, data, writing, seconds(timeout))[0]
        ]

    def read(self, container: str, selector: Text | None = None, **choice: "Unpack[Choice]") -> list[Entry]:
        """The entries that match, or none if the time runs out. A `selector` is a `SELECT` of `?entry`."""
        return [Entry(**members) for members in self._select("read", container, selector, choice)[0]]

    def take(self, container: str, selector: Text | None = None, **choice: "Unpack[Choice]") -> list[Entry]:
        """Like `read`, and removes the entries."""
        return [Entry(**members) for members in self._select("take", container, selector, choice)[0]]

    def delete(self, container: str, selector: Text | None = None, **choice: "Unpack[Choice]") -> int:
        """Like `take`, and gives only their number."""
        return self._select("delete", container, selector, choice)[1]

    def test(self, container: str, selector: Text | None = None, **choice: "Unpack[Choice]") -> int:
        """Counts the entries that match."""
        return self._select("test", container, selector, {"count": "all", **choice})[1]

    def _select(
        self, action: str, container: str, selector: Text | None, choice: Choice
    ) -> tuple[list[dict[str, Any]], int]:
        # A misspelt keyword must not take the wrong entry.
        if unknown := choice.keys() - Choice.__optional_keys__:
            raise TypeError(f"{action}() got an unexpected keyword argument {unknown.pop()!r}")
        count, context = choice.get("count", 1), choice.get("context")
        native = {name: choice.get(name) for name in ["key", "label", "type", "at_most"]} | {
            "selector": None if selector is None else query_source(selector),
            "context": [] if context is None else [prepare(context, "context", may_be_path=False)],
            "lifo": choice.get("lifo", False),
            "count": None if count == "all" else count,
        }
        return self._native.select(action, container, native, seconds(choice.get("timeout", 0)))

    @contextmanager
    def transaction(self, *, timeout: Span = 600, read_committed: bool = False) -> Iterator["Space"]:
        """Gives a space whose operations all take effect at the end of the block or, after an exception, none."""
        within = copy.copy(self)
        within._native = self._native.begin(seconds(timeout), read_committed)
        try:
            yield within
        except BaseException:
            with suppress(Error):
                within._native.end(False)
            raise
        within._native.end(True)

    def close(self) -> None:
        """Releases the directory. Those who are waiting get an error."""
        self._native.close()
        if self._temporary:
            self._temporary.cleanup()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
