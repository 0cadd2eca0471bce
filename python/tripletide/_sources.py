"""The many forms in which callers have data, brought to a path or some bytes."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from . import _frames, _native
from ._terms import Event

Text = str | os.PathLike[str]
"""A query, a mapping or rules, or the file that holds them."""

# The byte order mark outweighs any encoding that XML declares.
TEXT = "utf-8-sig"


class Source(NamedTuple):
    name: str
    content: bytes | None = None
    format: str | None = None


@dataclass(frozen=True)
class Data:
    """Data, and how to read it. The keywords are those of the command's flags."""

    content: Any
    format: str | None = None
    time_field: str | None = None
    mapping: Text | None = None
    fields: Sequence[str] = ()
    time_unit: str | None = None
    date_order: str | None = None
    decimal: str | None = None
    encoding: str | None = None


@dataclass
class Prepared:
    """`Data` as the native part takes it."""

    source: Source
    name: str | None
    mapping: Source | None
    fields: list[str]
    time_field: str | None
    time_unit: str | None
    date_order: str | None
    decimal: str | None
    encoding: str | None


@dataclass
class Background:
    data: list[Prepared]
    ontology: list[Prepared]
    rules: list[Source] = field(default_factory=list)
    entailment: str | None = None


def is_path(value: object) -> bool:
    """No query or data lacks all of these characters, and paths do."""
    return isinstance(value, os.PathLike) or isinstance(value, str) and not set(value[:4096]) & set("\n{<")


def text_source(value: Text, name: str, *, may_be_path: bool = True) -> Source:
    if isinstance(value, os.PathLike) or may_be_path and is_path(value):
        return Source(os.fspath(value))
    return Source(name, value.encode(TEXT))


def query_source(query: Text, name: str = "query") -> Source:
    """A query may come from a program's users, and so is a file only if it is a `Path`."""
    return text_source(query, name, may_be_path=False)


def as_json(value: object) -> object:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        return float(value) if Decimal(str(float(value))) == value else str(value)
    if hasattr(value, "item"):
        return value.item()
    raise TypeError(f"{value!r} cannot be the value of a field")


def records_source(records: Iterable[Mapping[str, Any]], name: str) -> Source:
    # NaN is what pandas has for a missing value, and is the one value that differs from itself.
    present = [{key: value for key, value in record.items() if value == value} for record in records]  # noqa: PLR0124
    return Source(name, json.dumps(present, default=as_json, allow_nan=False).encode(), "json")


def data_source(value: Any, name: str, *, may_be_path: bool) -> Source:
    if isinstance(value, str | os.PathLike) and not hasattr(value, "n3"):
        return text_source(value, name, may_be_path=may_be_path)
    if isinstance(value, bytes | bytearray):
        return Source(name, bytes(value))
    if hasattr(value, "read"):
        content = value.read()
        return Source(
            Path(str(getattr(value, "name", name))).name,
            content.encode(TEXT) if isinstance(content, str) else content,
        )
    if _frames.is_frame(value):
        return records_source(_frames.records(value), name)
    if getattr(value, "context_aware", False):
        value = value.quads((None, None, None, None))
    items: list[Any] = [value] if isinstance(value, Event | Mapping) else list(value)
    if items and isinstance(items[0], Mapping):
        return records_source(items, name)
    write = (
        _native.events_as_nquads if items and isinstance(items[0], Event) else _native.statements_as_nquads
    )
    return Source(name, write(items), "nq")


def prepare(
    value: Any, kind: str, name: str | None = None, *, may_be_path: bool = True, **defaults: Any
) -> Prepared:
    data = value if isinstance(value, Data) else Data(value)
    data = replace(data, **{key: default for key, default in defaults.items() if getattr(data, key) is None})
    source = data_source(data.content, kind, may_be_path=may_be_path)
    return Prepared(
        source._replace(format=data.format or source.format),
        name,
        None if data.mapping is None else text_source(data.mapping, "mapping"),
        list(data.fields),
        data.time_field,
        data.time_unit,
        data.date_order,
        data.decimal,
        data.encoding,
    )


def several(value: Any) -> list[Any]:
    """A list of triples, events or records is one thing. Any other list is several."""
    if value is None:
        return []
    is_listing = type(value) in (list, tuple) and value and not is_statement(value[0])
    return list(value) if is_listing else [value]


def is_statement(value: object) -> bool:
    return isinstance(value, tuple | list | Mapping) or type(value).__name__ in ("Triple", "Quad")


def prepare_all(value: Any, kind: str, **options: Any) -> list[Prepared]:
    """A mapping names the stream or the graph of each."""
    named = value.items() if isinstance(value, Mapping) else [(None, value)]
    return [prepare(one, kind, name, **options) for name, some in named for one in several(some)]


def background(
    static: Any, ontology: Any, rules: Text | Sequence[Text] | None, entailment: str | None
) -> Background:
    sources = [text_source(one, "rules") for one in several(rules)]
    return Background(prepare_all(static, "static"), prepare_all(ontology, "ontology"), sources, entailment)
