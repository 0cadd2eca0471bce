"""Replays recorded streams."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from . import _frames, _native
from ._native import Report
from ._sources import Text, background, prepare_all, query_source, several

if TYPE_CHECKING:
    import pandas


class Replay(Iterator[Report]):
    """The reports of a replay, in order of time. It waits while they are not taken, and stops when it is dropped."""

    def __init__(self, native: _native.Replay) -> None:
        self._native = native

    def __next__(self) -> Report:
        report = self._native.next()
        if report is None:
            raise StopIteration
        return report

    @property
    def events(self) -> int | None:
        """How many events it has read, once it has ended."""
        return self._native.events

    def to_pandas(self) -> "pandas.DataFrame":
        """The rows of all the reports that are still to come, each with its `time`."""
        return _frames.of_reports(self, self._native.variables)


def run(
    query: Text | Sequence[Text],
    stream: Any = None,
    *,
    static: Any = None,
    ontology: Any = None,
    rules: Text | Sequence[Text] | None = None,
    entailment: str | None = None,
    analyses: str | os.PathLike[str] | None = None,
    window: str | None = None,
    time_field: str | None = None,
    mapping: Text | None = None,
    time_property: str | None = None,
    workers: int = 1,
    sort: bool = False,
    drain: bool = False,
    speed: float | None = None,
    callback: Callable[[Report], object] | None = None,
) -> Replay:
    """Replays `stream` through one or more queries, as `tripletide run` does.

    Where the queries read several streams, `stream` is a dictionary by their names. With a `callback`,
    that is given each report, and the call returns at the end.
    """
    texts = several(query)
    queries = [
        query_source(text, f"query{at + 1}" if len(texts) > 1 else "query") for at, text in enumerate(texts)
    ]
    streams = prepare_all(stream, "stream", time_field=time_field, mapping=mapping)
    options = {
        "analyses": analyses,
        "window": window,
        "time_property": time_property,
        "workers": workers,
        "sort": sort,
        "drain": drain,
        "speed": speed,
    }
    replay = Replay(
        _native.Replay(queries, streams, background(static, ontology, rules, entailment), options)
    )
    if callback:
        for report in replay:
            callback(report)
    return replay
