"""Generated data that nothing has been tuned to, and a case for each feature.

IRIs are long, literals are long and not ASCII, a few devices make most events, and events come in bursts and up
to two seconds out of order. There is one static triple for each event.
"""

import json
import random
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

NS = "https://data.example.org/organisations/north-sea-wind/ontologies/operations/2026/"
PROV = "http://www.w3.org/ns/prov#"
XSD = "http://www.w3.org/2001/XMLSchema#"
TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"
PREFIXES = f"""PREFIX : <{NS}> PREFIX prov: <{PROV}> PREFIX tt: <urn:tripletide:> PREFIX f: <urn:tripletide:field:>
PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#> PREFIX owl: <http://www.w3.org/2002/07/owl#>
"""
WORDS = ["gearbox", "Überhitzung", "bearing", "vibration", "нагрузка", "pitch", "風速", "within", "tolerance"]
START = datetime(2026, 1, 1, tzinfo=UTC)


class Reading(NamedTuple):
    id: str
    time: str
    kind: int
    device: str
    peer: str
    value: float
    note: str


def name(kind: str, number: int) -> str:
    return f"{kind}-{uuid.UUID(int=number * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128)}"


def readings(count: int) -> list[Reading]:
    dice, devices, clock, made = random.Random(7), count // 4, 0.0, []
    for number in range(count):
        clock += dice.expovariate(2) if dice.random() < 0.002 else 0
        time = START + timedelta(seconds=clock + 2 * dice.random())
        device = int(devices * dice.random() ** 4)
        peer = device // 8 * 8 + dice.randrange(8)
        names = name("reading", number), name("device", device), name("device", peer)
        note = " ".join(dice.choices(WORDS, k=dice.randint(5, 40)))
        value = 999.5 if number % 100 == 50 else dice.randrange(9900) / 10
        made.append(Reading(names[0], time.isoformat(), dice.randrange(40), names[1], names[2], value, note))
    return made


def static(count: int) -> str:
    def facts(device: int) -> str:
        subject, peer = f":{name('device', device)}", f":{name('device', (device * 7 + 1) % (count // 4))}"
        serviced = f"; :serviced {device % 365}" if device % 3 else "; :retired true"
        return f'{subject} :in :site{device // 50} ; :label "Device {device}" {serviced} ; :backs {peer} .\n'

    sites = (f":site{site} :in :region{site % 7} .\n" for site in range(count // 200 + 1))
    return PREFIXES + "".join([*map(facts, range(count // 4)), *sites])


def society(count: int) -> str:
    def tie(number: int) -> str:
        ends = name("device", number // 2), name("device", (number * 7919 + 1) % (count // 4))
        return f"[] tt:truster :{ends[0]} ; tt:trustee :{ends[1]} ; tt:level 0.{number % 9 + 1} .\n"

    return PREFIXES + "".join(map(tie, range(count // 2)))


def nquads(one: Reading) -> str:
    facts = [
        (TYPE, f"<{NS}Kind{one.kind}>"),
        (f"{PROV}wasAttributedTo", f"<{NS}{one.device}>"),
        (f"{NS}value", f'"{one.value}"^^<{XSD}decimal>'),
        (f"{NS}note", f'"{one.note}"'),
    ]
    event = f"<{NS}{one.id}#event>"
    return (
        f'{event} <{PROV}generatedAtTime> "{one.time}"^^<{XSD}dateTime> .\n'
        + "".join(f"<{NS}{one.id}> <{predicate}> {value} {event} .\n" for predicate, value in facts)
        + f"<{NS}{one.device}> <{NS}signals> <{NS}{one.peer}> {event} .\n"
    )


def trig(one: Reading) -> str:
    return (
        f':{one.id} prov:generatedAtTime "{one.time}" .\n:{one.id} {{ [] a :Kind{one.kind} ; '
        f'prov:wasAttributedTo :{one.device} ; f:value {one.value} ; :note "{one.note}" }}\n'
    )


def json_ld(one: Reading) -> str:
    context = {"@vocab": "urn:tripletide:field:", "time": f"{PROV}generatedAtTime"}
    return json.dumps({"@context": context, "@id": NS + one.id} | one._asdict()) + "\n"


def xml(one: Reading) -> str:
    return (
        f"<reading>{''.join(f'<{key}>{value}</{key}>' for key, value in one._asdict().items())}</reading>\n"
    )


class Format(NamedTuple):
    extension: str
    media_type: str
    write: Callable[[Reading], str]
    header: str = ""
    time_field: str | None = None


NQUADS = Format("nq", "application/n-quads", nquads)
FORMATS = {
    "TriG": Format("trig", "application/trig", trig, PREFIXES),
    "JSON-LD": Format("ndjsonld", "application/x-ld+ndjson", json_ld),
    "CSV": Format(
        "csv",
        "text/csv",
        lambda one: ";".join(map(str, one)) + "\n",
        ";".join(Reading._fields) + "\n",
        "time",
    ),
    "JSON": Format("jsonl", "application/jsonl", lambda one: json.dumps(one._asdict()) + "\n", "", "time"),
    "XML": Format("xml", "application/xml", xml, "", "time"),
}


@dataclass
class Case:
    query: str
    format: Format = NQUADS
    static: Callable[[int], str] | None = static
    files: dict[str, str] = field(default_factory=dict)


def windowed(
    head: str, inside: str, outside: str = "", tail: str = "", extent: str = "RANGE PT30S STEP PT1S"
) -> str:
    window = f"FROM NAMED WINDOW :w ON <s> [{extent}]"
    return f"REGISTER ISTREAM <out> AS {head} {window} WHERE {{ WINDOW :w {{ {inside} }} {outside} }} {tail}"


READING = "?r prov:wasAttributedTo ?d ; :value ?v ."
HIGH = f"{READING} FILTER (?v > 990)"
ONTOLOGY = "".join(f":Kind{kind} rdfs:subClassOf :Class{kind % 20} ." for kind in range(40)) + (
    ":in a owl:TransitiveProperty . :near owl:propertyChainAxiom (prov:wasAttributedTo :in) ."
)
RULES = f"CONSTRUCT {{ ?r a :Fault }} WHERE {{ {HIGH} FILTER NOT EXISTS {{ ?d :retired true }} }}"
TRUST = f"trust.made = {{ stream = 's', truster = '{NS}{name('device', 0)}', threshold = 0.1 }}"
PREDICTIONS = (
    "predictions.made = { stream = 's', query = 'cells.rq', long = 'PT60S', short = 'PT10S', step = 'PT30S' }"
)

CASES = {
    "each event": Case(f"SELECT ?r ?v {{ {HIGH} }}"),
    "text functions": Case(
        "SELECT ?r (STRLEN(?n) AS ?l) { ?r :note ?n FILTER REGEX(LCASE(?n), '^pitch.*über.*e$') }"
    ),
    "aggregate": Case(
        windowed("SELECT ?s (AVG(?v) AS ?a) (MAX(?v) AS ?m)", READING, "?d :in ?s", "GROUP BY ?s")
    ),
    "join": Case(windowed("SELECT DISTINCT ?d ?p", f"{HIGH} ?d :signals ?p . ?p :signals ?d")),
    "optional": Case(windowed("SELECT ?r ?l ?day", HIGH, "?d :label ?l OPTIONAL { ?d :serviced ?day }")),
    "negation": Case(
        windowed("SELECT ?r", f"{HIGH} FILTER NOT EXISTS {{ ?q prov:wasAttributedTo ?d ; a :Kind1 }}")
    ),
    "path": Case(windowed("SELECT DISTINCT ?d ?p", f"{HIGH} ?d :signals+ ?p")),
    "top-k": Case(
        windowed("SELECT ?d (COUNT(*) AS ?n)", READING, "", "GROUP BY ?d ORDER BY DESC(?n) LIMIT 10")
    ),
    "sequence": Case(
        windowed(
            "SELECT ?q ?r", f"{{ ?q prov:wasAttributedTo ?d ; :value ?u FILTER (?u < 5) }} SEQ {{ {HIGH} }}"
        )
    ),
    "count window": Case(windowed("SELECT (SUM(?v) AS ?sum)", READING, extent="EVENTS 500 STEP 100")),
    "construct": Case(windowed("CONSTRUCT { ?d :peaked [ :at ?v ; :as ?r ] }", HIGH)),
    "ontology": Case(
        windowed("SELECT ?r", "?r a :Class3 ; :near :region0"), files={"ontology.ttl": PREFIXES + ONTOLOGY}
    ),
    "rules": Case(windowed("SELECT ?r", "?r a :Fault"), files={"rules.rq": PREFIXES + RULES}),
    "trust": Case(
        "SELECT ?r ?t { ?r tt:trust ?t ; :value ?v FILTER (?v > 990) }",
        static=society,
        files={"analyses.toml": TRUST},
    ),
    "predictions": Case(
        "SELECT ?r ?c { [] tt:row ?r ; tt:column ?c ; tt:rank 1 ; tt:score ?s FILTER (?s > 0.1) }",
        files={
            "analyses.toml": PREDICTIONS,
            "cells.rq": PREFIXES + "SELECT * { [] prov:wasAttributedTo ?row ; a ?column }",
        },
    ),
} | {
    title: Case("SELECT ?v { [] f:value ?v FILTER (?v > 990) }", format, None)
    for title, format in FORMATS.items()
}

ONE_SHOT = PREFIXES + "SELECT ?r (COUNT(*) AS ?n) { ?d :in/:in ?r ; :backs/:serviced ?day } GROUP BY ?r"
