"""An engine that takes events as they happen."""

import threading
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _frames, _native
from ._errors import warn
from ._native import Report
from ._sources import Text, background, prepare, prepare_all, query_source
from ._terms import Event, Time

if TYPE_CHECKING:
    import pandas
    from typing_extensions import Self

# How long a callback's thread waits for a report before it looks whether `sync` is waiting for it.
PATIENCE = 0.02


def seconds(span: float | timedelta | None) -> float | None:
    return span.total_seconds() if isinstance(span, timedelta) else span


class Pushed(NamedTuple):
    """How many events were taken, and how many of those were behind the watermark."""

    accepted: int
    late: int


class Subscription(Iterator[Report]):
    """A query's reports. Iterating waits for each, until the engine has finished. Dropping it removes the query."""

    def __init__(self, native: _native.Subscription, engine: _native.Engine) -> None:
        self._native, self._engine = native, engine

    def __next__(self) -> Report:
        report = self._native.next(None)
        assert report is not None
        return report

    @property
    def streams(self) -> list[str]:
        """The names of the streams that the query reads."""
        return self._native.streams

    def get(self, timeout: float | timedelta | None = None) -> Report | None:
        """The next report; `None` if none comes within `timeout` seconds, or at the end."""
        try:
            return self._native.next(seconds(timeout))
        except StopIteration:
            return None

    def ready(self) -> list[Report]:
        """The reports that are there already. After `Engine.sync`, that is all that earlier calls have led to."""
        return list(iter(lambda: self.get(0), None))

    def to_pandas(self) -> "pandas.DataFrame":
        """The rows of the reports that are `ready`, each with its `time`."""
        return _frames.of_reports(self.ready(), [self._native.variables])

    def close(self) -> None:
        """Removes the query."""
        self._native.close()


class Caller(threading.Thread):
    """Gives a subscription's reports to a function. An exception ends the query, and is kept for the engine's user."""

    def __init__(
        self, reports: _native.Subscription, callback: Callable[[Report], object], faults: list[Exception]
    ) -> None:
        super().__init__(name="tripletide-callback", daemon=True)
        self.reports, self.callback, self.faults = reports, callback, faults
        self.awaiting: list[threading.Event] = []

    def run(self) -> None:
        try:
            while True:
                awaiting = len(self.awaiting)
                try:
                    report = self.reports.next(0 if awaiting else PATIENCE)
                except StopIteration:
                    return
                if report is not None:
                    self.callback(report)
                    continue
                for _ in range(awaiting):
                    self.awaiting.pop(0).set()
        except Exception as fault:  # noqa: BLE001
            self.faults.append(fault)
            self.reports.close()

    def ask_to_catch_up(self) -> threading.Event:
        done = threading.Event()
        self.awaiting.append(done)
        return done


class Engine:
    """Standing queries over events that are pushed. Threads can share it. Leaving a `with` block finishes it."""

    def __init__(
        self,
        *,
        static: Any = None,
        ontology: Any = None,
        rules: Text | Sequence[Text] | None = None,
        entailment: str | None = None,
        workers: int = 1,
        lateness: float | timedelta = 0,
        drain: bool = False,
    ) -> None:
        known = background(static, ontology, rules, entailment)
        self._native = _native.Engine(known, workers, seconds(lateness) or 0, drain)
        self._callers: list[Caller] = []
        self._faults: list[Exception] = []
        self._streams: set[str] = set()
        self._is_finished = False

    def register(
        self,
        query: Text,
        *,
        stream: str | None = None,
        window: str | None = None,
        callback: Callable[[Report], object] | None = None,
    ) -> Subscription:
        """Starts a query. `stream` and `window` are for plain SPARQL, which otherwise is a live view.

        A `callback` gets the reports on a thread of its own. What it raises is raised again by the
        next `push`, `sync` or `finish`.
        """
        reports = self._native.register(query_source(query), stream, window)
        self._streams.update(reports.streams)
        if callback:
            caller = Caller(reports, callback, self._faults)
            caller.start()
            self._callers = [*filter(Caller.is_alive, self._callers), caller]
        return Subscription(reports, self._native)

    def push(
        self,
        stream: str,
        events: Any,
        *,
        time_field: str | None = None,
        mapping: Text | None = None,
        time_property: str | None = None,
    ) -> Pushed:
        """Adds events, all or none: `Event`s, records, a DataFrame, a graph, text or a `Path`.

        An event that states no time has that of this call. It waits if the engine is behind.
        """
        self._raise_fault()
        if stream not in self._streams and not any(fnmatchcase(stream, read) for read in list(self._streams)):
            warn(f"no query reads stream <{stream}>; those that are read: {sorted(self._streams)}", False)
        if isinstance(events, Event | Iterator) and not hasattr(events, "read"):
            events = [events] if isinstance(events, Event) else list(events)
        if isinstance(events, list | tuple) and (not events or isinstance(events[0], Event)):
            return Pushed(*self._native.push_events(stream, events))
        data = prepare(events, "events", stream, may_be_path=False, time_field=time_field, mapping=mapping)
        return Pushed(*self._native.push_data(stream, data, time_property))

    def advance(self, stream: str, watermark: Time) -> None:
        """Promises that no earlier event will come, so that the windows which close before then are reported."""
        self._native.advance(stream, watermark)

    def query(self, query: Text) -> Report:
        """Answers plain SPARQL once, over the static data."""
        return self._native.query(query_source(query))

    def update(self, *, insert: Any = None, delete: Any = None, ontology: bool = False) -> None:
        """Deletes and then inserts triples of the static data, or of the `ontology`: wholly or not at all."""
        changes = (prepare_all(part, "update", may_be_path=False) for part in [insert, delete])
        self._native.update(next(changes), next(changes), ontology)

    def sync(self) -> None:
        """Waits until the reports that earlier calls have led to are ready, and callbacks have had them."""
        self._native.sync()
        for caller, done in [(caller, caller.ask_to_catch_up()) for caller in self._others()]:
            while caller.is_alive() and not done.wait(PATIENCE):
                pass
        self._raise_fault()

    def finish(self) -> None:
        """Ends every stream, reports the last windows, and stops. Subscriptions keep what has not been taken."""
        if not self._is_finished:
            self._is_finished = True
            self._native.finish()
        for caller in self._others():
            caller.join()
        self._raise_fault()

    def _others(self) -> list[Caller]:
        return [caller for caller in self._callers if caller is not threading.current_thread()]

    def _raise_fault(self) -> None:
        if self._faults:
            raise self._faults.pop(0)

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.finish()
        for caller in self._callers:
            caller.reports.close()


def query(
    query: Text,
    static: Any = None,
    *,
    ontology: Any = None,
    rules: Text | Sequence[Text] | None = None,
    entailment: str | None = None,
) -> Report:
    """Answers plain SPARQL once, as `tripletide query` does."""
    return Engine(static=static, ontology=ontology, rules=rules, entailment=entailment).query(query)
