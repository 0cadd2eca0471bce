import random
import signal
import subprocess
import sys
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import pyoxigraph
import pytest
import rdflib
import tripletide
from tripletide import IRI, BlankNode, Engine, Event, Literal, Namespace

EX = Namespace("urn:")
XSD = Namespace("http://www.w3.org/2001/XMLSchema#")
VALUES = "SELECT ?value { ?thing <urn:value> ?value }"
TURTLE = '<urn:a> <urn:value> 1, 2.5, "three"@en, <urn:four>, true . [] <urn:value> "six" .'


@pytest.mark.parametrize(
    "value",
    [
        *[
            7,
            -(10**50),
            2.5,
            float("inf"),
            Decimal("0.10"),
            Decimal("1E-30"),
            True,
            "",
            'a "b"\n🌊',
            EX.thing,
            BlankNode("b"),
        ],
        *[Literal("chat", language="fr"), Literal("x", XSD.integer), Literal("P1M", XSD.duration)],
        *[
            datetime(2026, 1, 1, 0, 0, 0, 120000, timezone(timedelta(hours=2))),
            date(2026, 1, 2),
            timedelta(-1, 5, 7),
        ],
    ],
)
def test_a_value_comes_back_as_it_went_in(value):
    with Engine() as engine:
        values = engine.register(VALUES, stream="s")
        engine.push("s", Event(0, [(EX.a, EX.value, value)]))
    [[row]] = values
    assert (type(row["value"]), repr(row["value"])) == (type(value), repr(value))


@pytest.mark.parametrize(
    "graph",
    [
        TURTLE,
        rdflib.Graph().parse(data=TURTLE),
        list(pyoxigraph.parse(TURTLE, pyoxigraph.RdfFormat.TURTLE)),
        pyoxigraph.Dataset(pyoxigraph.parse(TURTLE, pyoxigraph.RdfFormat.TURTLE)),
    ],
)
def test_graphs_of_other_libraries_are_static_data_and_events(graph):
    expected = [EX.four, "1", "2.5", "True", "six", "three"]
    with Engine() as engine:
        values = engine.register(VALUES, stream="s")
        engine.push("s", graph if isinstance(graph, str) else Event("2026-01-01", graph))
    for report in [next(values), tripletide.query(VALUES, graph)]:
        assert {str(row["value"]) for row in report} == set(expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_datasets_keep_their_graphs():
    trig, store = "<urn:a> <urn:value> 1 . <urn:g> { <urn:a> <urn:value> 2 }", pyoxigraph.Store()
    store.load(trig, pyoxigraph.RdfFormat.TRIG)
    dataset = rdflib.Dataset()
    dataset.parse(data=trig, format="trig")
    query = "SELECT ?g ?value { { ?s ?p ?value } UNION { GRAPH ?g { ?s ?p ?value } } } ORDER BY ?value"
    for data in [store, dataset]:
        assert tripletide.query(query, data).rows == [{"g": None, "value": 1}, {"g": EX.g, "value": 2}]


@pytest.mark.parametrize("seed", range(5))
def test_windows_agree_with_counting_again(seed):
    chance, reports = random.Random(seed), []
    times = sorted(chance.randrange(1, 20_000) for _ in range(200))
    with Engine(drain=True) as engine:
        total = "SELECT (SUM(?value) AS ?total) { ?thing <urn:value> ?value } HAVING (COUNT(*) > 0)"
        engine.register(total, stream="s", window="RANGE PT3S STEP PT1S", callback=reports.append)
        events = [Event(time, [(EX[f"e{at}"], EX.value, time)]) for at, time in enumerate(times)]
        while events:
            size = chance.randrange(1, 30)
            assert engine.push("s", events[:size]).late == 0
            del events[:size]
    sums = {
        close: sum(time for time in times if close - 3000 < time <= close) for close in range(0, 30_000, 1000)
    }
    found = {report.time.timestamp() * 1000: report.rows[0]["total"] for report in reports}
    assert found == {close: total for close, total in sums.items() if total}


def test_a_live_view_follows_updates_and_the_ontology():
    engine = Engine(static=[(EX.a, EX.size, 1)])
    view = engine.register(VALUES)
    engine.update(
        insert="<urn:size> <http://www.w3.org/2000/01/rdf-schema#subPropertyOf> <urn:value> .", ontology=True
    )
    engine.sync()
    engine.update(delete=[(EX.a, EX.size, 1)])
    engine.sync()
    assert [(report.rows, report.removed) for report in view.ready() if report] == [
        ([{"value": 1}], []),
        ([], [{"value": 1}]),
    ]
    assert view.get(0.01) is None


def test_what_a_callback_raises_reaches_the_caller():
    engine = Engine()
    engine.register(VALUES, stream="s", callback=lambda report: 1 / 0)
    engine.push("s", [(EX.a, EX.value, 1)])
    with pytest.raises(ZeroDivisionError):
        engine.sync()


def test_bad_events_are_refused_whole():
    engine = Engine()
    values = engine.register(VALUES, stream="s")
    good = Event(0, [(EX.a, EX.value, 1)])
    for triple in [
        (IRI("urn:a> <urn:b"), EX.value, 1),
        (EX.a, EX.value, None),
        (1, EX.value, 1),
        (EX.a, EX.value, object()),
        "abc",
    ]:
        with pytest.raises((tripletide.Error, TypeError)):
            engine.push("s", [good, Event(0, [triple])])
    with pytest.raises(tripletide.DataError):
        engine.push("s", __file__)
    with pytest.warns(tripletide.Notice, match="no query reads stream <t>"):
        engine.push("t", good)
    engine.finish()
    assert list(values) == []


@pytest.mark.parametrize(
    "wait",
    [
        "next(Engine().register('ASK {}', stream='s'))",
        "space = Space(); space.create('c'); space.take('c', timeout=None)",
        "list(run('ASK {}', [Event(0, [('urn:a', 'urn:b', 1)]), Event(10**9, [('urn:a', 'urn:b', 1)])], speed=1))",
    ],
)
def test_a_wait_lets_other_threads_run_and_answers_ctrl_c(wait):
    # A job that a shell starts in the background ignores Ctrl-C, and so do its children.
    program = f"""
from tripletide import *
import signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.3, print, ['waiting']).start()
{wait}
"""
    with subprocess.Popen(
        [sys.executable, "-uc", program], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        assert child.stdout.readline() == b"waiting\n"
        child.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in child.stderr.read()
