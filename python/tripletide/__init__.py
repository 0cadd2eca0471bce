"""Standing SPARQL queries over windows of RDF events, with incremental OWL reasoning.

`run` replays recorded streams, an `Engine` takes events as they happen, and in a `Space` agents share entries.
"""

from ._engine import Engine, Pushed, Subscription, query
from ._errors import Contradiction, DataError, Error, Notice, QueryError
from ._native import VERSION, Report
from ._replay import Replay, run
from ._sources import Data
from ._space import Entry, Space
from ._terms import IRI, BlankNode, Event, Literal, Namespace

__version__ = VERSION
__all__ = [
    "IRI",
    "BlankNode",
    "Contradiction",
    "Data",
    "DataError",
    "Engine",
    "Entry",
    "Error",
    "Event",
    "Literal",
    "Namespace",
    "Notice",
    "Pushed",
    "QueryError",
    "Replay",
    "Report",
    "Space",
    "Subscription",
    "query",
    "run",
]
