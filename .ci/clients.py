"""Queries and updates a server with rdflib and SPARQLWrapper: clients.py TRIPLETIDE"""

import json
import subprocess
import sys
import tempfile
from typing import Any

from rdflib import Graph, Literal, Namespace
from rdflib.plugins.stores.sparqlstore import SPARQLUpdateStore
from SPARQLWrapper import JSON, POST, POSTDIRECTLY, SPARQLWrapper

EX = Namespace("http://example.org/")


def with_rdflib(endpoint: str) -> None:
    store = SPARQLUpdateStore(endpoint, endpoint, autocommit=False)
    graph = Graph(store, identifier=EX.rooms)
    graph.add((EX.attic, EX.degrees, Literal(31)))
    graph.add((EX.attic, EX.name, Literal('Grenier "été"\n', lang="fr")))
    graph.add((EX.cellar, EX.degrees, Literal(9.5)))
    graph.commit()
    assert len(graph) == 3
    assert graph.value(EX.attic, EX.name) == Literal('Grenier "été"\n', lang="fr")

    graph.remove((EX.cellar, None, None))
    graph.update("INSERT { ?r a ex:Hot } WHERE { ?r ex:degrees ?t FILTER (?t > 30) }", initNs={"ex": EX})
    graph.commit()
    assert set(graph.subjects()) == {EX.attic}
    assert graph.query("ASK { ?r a ex:Hot }", initNs={"ex": EX}).askAnswer
    assert len(graph.query("CONSTRUCT WHERE { ?s ?p ?o }")) == 3
    assert list(store.contexts()) == [EX.rooms]


def with_sparqlwrapper(endpoint: str) -> None:
    for number, is_direct in enumerate([False, True]):
        client = SPARQLWrapper(endpoint)
        client.setMethod(POST)
        if is_direct:
            client.setRequestMethod(POSTDIRECTLY)
        client.setQuery(f"INSERT DATA {{ <{EX.hall}> <{EX.degrees}> {number} }}")
        client.query()

    client = SPARQLWrapper(endpoint, returnFormat=JSON)
    client.setQuery("SELECT ?t { ?r ?p ?t } ORDER BY DESC(?t)")
    answer: Any = client.queryAndConvert()
    assert [row["t"]["value"] for row in answer["results"]["bindings"]] == ["1", "0"]

    client = SPARQLWrapper(endpoint)
    client.setQuery(f"DESCRIBE <{EX.hall}>")
    described = client.queryAndConvert()
    assert isinstance(described, Graph) and len(described) == 2


def main(program: str) -> None:
    with tempfile.TemporaryDirectory() as data:
        command = [program, "serve", "--listen", "127.0.0.1:0", "--data", data]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as server:
            try:
                assert server.stderr
                endpoint = json.loads(server.stderr.readline())["url"] + "/sparql"
                with_rdflib(endpoint)
                with_sparqlwrapper(endpoint)
            finally:
                server.terminate()
    print("rdflib and SPARQLWrapper agree")


if __name__ == "__main__":
    main(sys.argv[1])
