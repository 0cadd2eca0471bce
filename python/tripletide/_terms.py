"""RDF terms as Python's values."""

import numbers
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from typing_extensions import Self

XSD = "http://www.w3.org/2001/XMLSchema#"
EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
MICROSECOND = timedelta(microseconds=1)
DURATION = re.compile(r"(-?)P(?=.*\d)(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d{1,6})?)S)?)?")

Time = datetime | date | str | int
"""A time without a zone is in UTC, and a number counts milliseconds since 1970."""


class IRI(str):
    """An IRI, which equals its text."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"IRI({str(self)!r})"


class BlankNode(str):
    """A blank node, which equals its label."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"BlankNode({str(self)!r})"


class Literal(str):
    """A literal with a language, or with a datatype for which Python has no type. It equals its text."""

    datatype: str | None
    language: str | None

    def __new__(cls, text: str, datatype: str | None = None, language: str | None = None) -> "Self":
        literal = super().__new__(cls, text)
        literal.datatype, literal.language = datatype and IRI(datatype), language
        return literal

    def __repr__(self) -> str:
        more = f"language={self.language!r}" if self.language else repr(self.datatype)
        return f"Literal({str(self)!r}, {more})"


class Namespace:
    """Makes IRIs: `Namespace("http://example.org/").room`, or `["room"]`."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def __getitem__(self, name: str) -> IRI:
        return IRI(self._prefix + name)

    def __getattr__(self, name: str) -> IRI:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]


class Event(NamedTuple):
    """What happened, and when. `triples` are tuples, or a graph of rdflib or pyoxigraph."""

    time: Time
    triples: Iterable[Any]
    name: Any = None


def time_at(micros: int) -> datetime:
    return EPOCH + timedelta(0, 0, micros)


def micros_of(time: object) -> int:
    if isinstance(time, datetime):
        return ((time if time.tzinfo else time.replace(tzinfo=timezone.utc)) - EPOCH) // MICROSECOND
    if isinstance(time, date):
        return micros_of(datetime(time.year, time.month, time.day, tzinfo=timezone.utc))
    if isinstance(time, numbers.Integral) and not isinstance(time, bool):
        return 1000 * int(time)
    raise TypeError(f"a time is a datetime, a date, text or whole milliseconds, not {time!r}")


def value_of(text: str, datatype: str) -> object:
    """What Python's types cannot hold whole stays a `Literal`."""
    with suppress(ValueError, OverflowError):
        match datatype.removeprefix(XSD):
            case "dateTime" | "dateTimeStamp" if not re.search(r"\.\d{6}0*[1-9]", text):
                # Before 3.11, Python reads neither Z nor every length of fraction.
                padded = re.sub(r"\.\d+", lambda fraction: fraction[0].ljust(7, "0")[:7], text)
                moment = datetime.fromisoformat(padded.replace("Z", "+00:00"))
                return moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
            case "date":
                return date.fromisoformat(text)
            case "duration" | "dayTimeDuration" if parts := DURATION.fullmatch(text):
                days, hours, minutes, seconds = (Decimal(part or 0) for part in parts.groups()[1:])
                length = int((((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 10**6) * MICROSECOND
                return -length if parts[1] else length
            case "integer" if re.fullmatch(r"[+-]?[0-9]+", text):
                return int(text)
            case "decimal" if re.fullmatch(r"[+-]?[0-9]*\.?[0-9]+", text):
                return Decimal(text)
    return Literal(text, datatype)


def adopt(value: Any) -> object:
    """A value of a type that the native part knows. Neither rdflib nor pyoxigraph is imported for this."""
    kinds = {f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(value).__mro__}
    if "rdflib.URIRef" in kinds:
        return None if str(value) == "urn:x-rdflib:default" else IRI(value)
    if "rdflib.BNode" in kinds:
        return BlankNode(value)
    if "rdflib.Literal" in kinds:
        return Literal(str(value), value.datatype, value.language)
    if "rdflib.Graph" in kinds:
        return value.identifier
    if "pyoxigraph.NamedNode" in kinds:
        return IRI(value.value)
    if "pyoxigraph.BlankNode" in kinds:
        return BlankNode(value.value)
    if "pyoxigraph.Literal" in kinds:
        return Literal(value.value, value.datatype.value, value.language)
    if "pyoxigraph.DefaultGraph" in kinds:
        return None
    match value:
        case Decimal() if value.is_finite():
            return Literal(f"{value:f}", XSD + "decimal")
        case datetime():
            return Literal(value.isoformat(), XSD + "dateTime")
        case date():
            return Literal(value.isoformat(), XSD + "date")
        case timedelta():
            seconds = Decimal(abs(value) // MICROSECOND).scaleb(-6).normalize()
            return Literal(f"{'-' * (value.days < 0)}PT{seconds:f}S", XSD + "dayTimeDuration")
        case numbers.Integral():
            return Literal(str(int(value)), XSD + "integer")
        case numbers.Real():
            return float(value)
        case str():
            return str.__str__(value)[:]
    if kinds & {"numpy.bool", "numpy.bool_"}:
        return bool(value)
    raise TypeError(f"{value!r} is not an RDF term")
