"""Passes events both ways between Tripletide and pyjelly: jelly.py TRIPLETIDE"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from rdflib import BNode, Dataset, Literal, Namespace
from rdflib.namespace import PROV, XSD

EX = Namespace("http://example.org/")
COPY = "CONSTRUCT { GRAPH ?e { ?s ?p ?o } } WHERE { GRAPH ?e { ?s ?p ?o } }"


def quads(dataset: Dataset) -> set[tuple[Any, ...]]:
    return {tuple("_" if isinstance(term, BNode) else term for term in quad) for quad in dataset.quads()}


def main(tripletide: str) -> None:
    events = Dataset()
    for number in range(5000):
        name, time = EX[f"e{number}"], f"2026-01-01T00:{number // 100:02}:00Z"
        events.add((name, PROV.generatedAtTime, Literal(time, datatype=XSD.dateTime, normalize=False)))
        objects = [
            Literal(number),
            Literal('"é"\n', lang="fr"),
            Literal(""),
            BNode(),
            EX[f"{number % 300}/ø"],
        ]
        for value in objects[number % 3 :]:
            events.graph(name).add((EX[f"s{number % 7}"], EX[f"p{number % 2}"], value))
    with tempfile.TemporaryDirectory() as folder:
        query, theirs, ours = (Path(folder) / name for name in ["copy.rq", "theirs.jelly", "ours.jelly"])
        query.write_text(COPY)
        events.serialize(theirs, format="jelly")
        command: list[Any] = [tripletide, "run", query, "--stream", theirs, "--format", "jelly"]
        ours.write_bytes(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        returned = Dataset()
        returned.parse(ours, format="jelly")
    assert quads(returned) == quads(events), sorted(quads(returned) ^ quads(events), key=str)[:5]
    print(f"pyjelly and Tripletide agree on {len(quads(events))} quads")


if __name__ == "__main__":
    main(*sys.argv[1:])
