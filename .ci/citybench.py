"""Runs CityBench's queries on its CSV files, and compares with re-evaluation: citybench.py TRIPLETIDE SHARED

The reference makes its own observations from the rows, and runs each query on Oxigraph at every close.
As in CityBench, each stream plays one row a second.
"""

import csv
import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import pyoxigraph as ox

SES = "http://www.insight-centre.org/dataset/SampleEventService#"
CT = "http://www.insight-centre.org/citytraffic#"
SSN = "http://purl.oclc.org/NET/ssnx/ssn#"
TYPE = ox.NamedNode("http://www.w3.org/1999/02/22-rdf-syntax-ns#type")
HAS_VALUE = ox.NamedNode("http://purl.oclc.org/NET/sao/hasValue")
MAPPINGS = Path(__file__).parent.parent / "examples/citybench"
KINDS = ["Traffic", "Parking", "Pollution", "Weather", "Location"]
POLLUTANTS = ["ozone", "particullate_matter", "carbon_monoxide", "sulfure_dioxide", "nitrogen_dioxide"]
WINDOW = re.compile(
    r"(from\s+)?stream\s*<([^>]+)>\s*\[range (\d+m?s)\s*(?:(?:step|slide) (\d+m?s))?\s*\]", re.IGNORECASE
)
GRAPH = re.compile(r"from\s+(?:named\s+)?<([^>]+)>", re.IGNORECASE)
# The reference is slow, so it checks five minutes, which the shortest stream lasts. A query that multiplies its
# windows gives millions of rows, and is stopped sooner.
CHECKED_MILLIS, CHECKED_ROWS = 300_000, 20_000

Rows = Counter[tuple[tuple[str, str], ...]]


def values(kind: str, row: dict[str, str], metres: dict[str, float]) -> dict[str, Any]:
    if kind == "Traffic":
        speed, count, length = float(row["avgSpeed"]), float(row["vehicleCount"]), metres[row["REPORT_ID"]]
        time = length / speed if speed else -1.0
        return {
            "AvgSpeed": speed,
            "VehicleCount": count,
            "CongestionLevel": count / length,
            "EstimatedTime": time,
        }
    if kind == "Parking":
        return {"ParkingVacancy": int(row["totalspaces"]) - int(row["vehiclecount"])}
    if kind == "Pollution":
        return {"API": max(int(row[name]) for name in POLLUTANTS)}
    if kind == "Weather":
        return {
            "Temperature": float(row["tempm"]),
            "Humidity": int(row["hum"]),
            "WindSpeed": float(row["wspdm"]),
        }
    return {"Location": [float(part) for part in row["position"].split(",")]}


def kind_of(stream: str) -> str:
    return next(kind for kind in KINDS if kind in stream)


def events(suite: Path, stream: str, sensors: ox.Store) -> Iterator[list[tuple[Any, Any, Any]]]:
    with (suite / "static/trafficMetaData.csv").open() as file:
        metres = {row["REPORT_ID"]: float(row["DISTANCE_IN_METERS"]) for row in csv.DictReader(file)}
    found: Any = sensors.query(f"SELECT ?p ?k {{ <{stream}> <{SSN}observes> ?p . ?p a ?k }}")
    properties = [(solution["p"], solution["k"].value.removeprefix(CT)) for solution in found]
    lines = (suite / f"streams/{stream.removeprefix(SES)}.csv").read_text().splitlines()
    kind = kind_of(stream)
    rows = (
        csv.DictReader(lines, ["user", "position"], delimiter="|")
        if kind == "Location"
        else csv.DictReader(lines)
    )
    for number, row in enumerate(rows, 1):
        triples: list[tuple[Any, Any, Any]] = []
        for observed, name in properties:
            this, value = ox.NamedNode(f"{stream}-{name}-{number}"), values(kind, row, metres).get(name)
            triples.append((this, TYPE, ox.NamedNode(SSN + "Observation")))
            triples.append((this, ox.NamedNode(SSN + "observedBy"), ox.NamedNode(stream)))
            triples.append((this, ox.NamedNode(SSN + "observedProperty"), observed))
            if isinstance(value, list):
                place = ox.BlankNode()
                triples.append((this, HAS_VALUE, place))
                triples.append((place, ox.NamedNode(CT + "hasLatitude"), ox.Literal(value[0])))
                triples.append((place, ox.NamedNode(CT + "hasLongitude"), ox.Literal(value[1])))
            elif value is not None:
                triples.append((this, HAS_VALUE, ox.Literal(value)))
        yield triples


def millis(text: str) -> int:
    return int(text[:-2]) if text.endswith("ms") else 1000 * int(text[:-1])


def rows_of(report: Any) -> Rows:
    def comparable(term: dict[str, str]) -> str:
        is_number = term.get("datatype", "").endswith(("double", "integer", "decimal", "float"))
        return (
            f"{float(term['value']):.9g}" if is_number else "_" if term["type"] == "bnode" else term["value"]
        )

    rows = [{}] * report["boolean"] if "boolean" in report else report["results"]["bindings"]
    return Counter(tuple(sorted((name, comparable(term)) for name, term in row.items())) for row in rows)


def reevaluate(
    suite: Path, text: str, data: list[tuple[str | None, Path]], sensors: ox.Store, end: int
) -> dict[int, Rows]:
    store, windows = ox.Store(), []
    for name, path in data:
        is_named = name is not None and "://" not in name
        store.load(
            path=path,
            format=ox.RdfFormat.TURTLE,
            to_graph=ox.NamedNode(f"urn:x/{name}") if is_named else None,
        )
    is_cqels = not any(match[1] for match in WINDOW.finditer(text))
    for match in WINDOW.finditer(text):
        graph: Any = ox.NamedNode(match[2]) if is_cqels else ox.DefaultGraph()
        quads = [[ox.Quad(*triple, graph) for triple in event] for event in events(suite, match[2], sensors)]
        windows.append((quads, millis(match[3]), millis(match[4] or "1s")))
    # Oxigraph multiplies the static patterns first, so the properties that no stream observes are taken out.
    observed = {quad.object for quads, _, _ in windows for quad in quads[0]}
    for quad in list(store.quads_for_pattern(None, None, None)):
        if (
            isinstance(quad.subject, ox.NamedNode)
            and "#Property-" in quad.subject.value
            and quad.subject not in observed
        ):
            store.remove(quad)
    plain = GRAPH.sub("", WINDOW.sub(lambda match: f"GRAPH <{match[2]}>" if is_cqels else "", text))

    reports, held = {}, set[ox.Quad]()
    previous: Rows = Counter()
    for close in sorted({close for _, _, step in windows for close in range(step, end, step)}):
        content: set[ox.Quad] = set()
        for quads, length, step in windows:
            end = close - close % step
            content.update(*quads[max(0, (end - length) // 1000) : end // 1000])
        for quad in held - content:
            store.remove(quad)
        store.extend(content - held)
        answer: Any = store.query(plain, base_iri="urn:x/")
        rows, held = rows_of(json.loads(answer.serialize(format=ox.QueryResultsFormat.JSON))), content
        reports[close], previous = rows - previous if is_cqels else rows, rows
    return {close: rows for close, rows in reports.items() if rows}


def run(
    tripletide: str, suite: Path, query: Path, data: list[tuple[str | None, Path]]
) -> tuple[dict[int, Rows], int]:
    command = [
        tripletide,
        "run",
        str(query),
        "--time-field",
        "ROWNUM",
        "--time-unit",
        "s",
        "--format",
        "jsonl",
    ]
    for name, path in data:
        command += ["--static", f"{name}={path}" if name else str(path)]
    for stream in {match[2] for match in WINDOW.finditer(uncommented(query))}:
        command += ["--stream", f"{stream}={suite}/streams/{stream.removeprefix(SES)}.csv"]
        command += ["--mapping", f"{stream}={MAPPINGS}/{kind_of(stream).lower()}.rq"]
        command += ["--fields", f"{stream}=user,position"] if kind_of(stream) == "Location" else []
    reports, end, count = {}, CHECKED_MILLIS, 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout and process.stderr
        for report in map(json.loads, process.stdout):
            close = round(1000 * datetime.fromisoformat(report["time"]).timestamp())
            if close >= end:
                break
            reports[close] = rows_of(report)
            count += reports[close].total()
            end = close + 1 if count > CHECKED_ROWS else end
        while end == CHECKED_MILLIS and process.stdout.read(1 << 20):
            pass
        process.stdout.close()
        assert process.wait() == 0, process.stderr.read()
    return {close: rows for close, rows in reports.items() if rows}, end


def uncommented(query: Path) -> str:
    return re.sub(r"(^|\s)#.*", "", query.read_text())


def main(tripletide: str, shared: str) -> None:
    suite, sensors = Path(shared) / "suites/citybench", ox.Store()
    repository, culture = suite / "static/SensorRepository.n3", suite / "static/AarhusCulturalEvents.n3"
    sensors.load(path=repository, format=ox.RdfFormat.TURTLE)
    for query in sorted(suite.glob("c*/*.txt")):
        text = uncommented(query)
        data: list[tuple[str | None, Path]] = [
            (name, culture if "cultural" in name.lower() else repository) for name in GRAPH.findall(text)
        ]
        data += [(None, repository)] if query.parent.name == "cqels" else []
        found, end = run(tripletide, suite, query, data)
        expected = reevaluate(suite, text, data, sensors, end)
        differing = [close for close in found | expected if found.get(close) != expected.get(close)]
        assert not differing, f"{query} differs at {min(differing)} ms"
        rows = sum(rows.total() for rows in expected.values())
        print(f"{query.parent.name}/{query.stem}: {len(found)} reports with {rows} rows agree", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
