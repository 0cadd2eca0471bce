"""Times each feature through each interface, on rough data: interfaces.py TRIPLETIDE [EVENTS] [FEATURE…]

A cell has the milliseconds for a hundredth of the events, and then the events a second for all of them.
"""

import json
import logging
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import tripletide
from paho.mqtt.publish import multiple
from rough import CASES, ONE_SHOT, PREFIXES, Case, Reading, readings, static
from websockets.sync.client import connect

sys.path.append(str(Path(__file__).parent.parent / ".ci"))
from services import PASSWORD, USER, Mosquitto, Server, make_certificate, wait_until

# It complains each time that it has disconnected.
logging.getLogger("paho").setLevel(logging.CRITICAL)

BATCH = 1000
BINARY = str(Path(sys.argv[1]).resolve())
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Trial:
    case: Case
    folder: Path
    batches: list[bytes]
    broker: Mosquitto
    reports: int = 0
    """How many the command gives, and the watermark that closes the last."""
    end: str = ""

    def path(self, name: str) -> Path | None:
        return next(self.folder.glob(f"{name}.*"), None)

    def flags(self) -> list[str]:
        files = [
            f"--{name}={path}"
            for name in ["static", "ontology", "rules", "analyses"]
            if (path := self.path(name))
        ]
        field = [f"--time-field={self.case.format.time_field}"] * bool(self.case.format.time_field)
        return [str(self.path("query")), f"--stream=s={self.path('stream')}", *files, *field]

    def stream(self) -> str:
        return "made" if self.path("analyses") else "s"


def prepare(case: Case, events: list[Reading], folder: Path, broker: Mosquitto) -> Trial:
    folder.mkdir()
    header, texts = case.format.header, [case.format.write(event) for event in events]
    files = case.files | {
        "query.rq": PREFIXES + case.query,
        f"stream.{case.format.extension}": header + "".join(texts),
    }
    for name, text in (files | ({"static.ttl": case.static(len(events))} if case.static else {})).items():
        (folder / name).write_text(text)
    batches = [
        (header + "".join(texts[start : start + BATCH])).encode() for start in range(0, len(texts), BATCH)
    ]
    return Trial(case, folder, batches, broker)


def command(trial: Trial) -> float:
    start = time.perf_counter()
    lines = subprocess.run(
        [BINARY, "run", *trial.flags(), "--format=jsonl"], capture_output=True, check=True
    ).stdout.splitlines()
    seconds = time.perf_counter() - start
    last = datetime.fromisoformat(json.loads(lines[-1])["time"])
    trial.reports, trial.end = len(lines), (last + timedelta(microseconds=1)).isoformat()
    return seconds


def library(trial: Trial) -> float:
    """The time within the process."""
    output = subprocess.run(
        [BINARY, "bench", *trial.flags(), "--format=json"], capture_output=True, check=True
    ).stdout
    [figures] = json.loads(output)
    assert figures["reports"] == trial.reports
    return float(figures["seconds"])


def python(trial: Trial) -> float:
    """Pushes text to an `Engine`, but for analyses, which only `run` has."""
    start, rows, form = time.perf_counter(), [], trial.case.format
    known: dict[str, Any] = {name: trial.path(name) for name in ["static", "ontology", "rules"]}
    query = trial.folder / "query.rq"
    if analyses := trial.path("analyses"):
        rows = [
            report.rows for report in tripletide.run(query, trial.path("stream"), analyses=analyses, **known)
        ]
    else:
        with tripletide.Engine(lateness=3, **known) as engine:
            engine.register(query, stream="s", callback=lambda report: rows.append(report.rows))
            for batch in trial.batches:
                engine.push("s", tripletide.Data(batch, format=form.extension, time_field=form.time_field))
    assert len(rows) == trial.reports, (len(rows), trial.reports)
    return time.perf_counter() - start


def send(
    server: Server, method: str, path: str, body: bytes | None = None, media_type: str = "text/plain"
) -> Any:
    return OPENER.open(
        urllib.request.Request(
            f"http://127.0.0.1:{server.port}{path}", body, {"Content-Type": media_type}, method=method
        )
    )


@contextmanager
def serving(folder: Path, config: str = "") -> Iterator[Server]:
    with tempfile.TemporaryDirectory(dir=folder) as data:
        server = Server(BINARY, Path(data), "server", config)
        server.start()
        try:
            server.wait_for_connections()
            yield server
        finally:
            server.stop(kill=True)


def served(
    trial: Trial,
    publish: Callable[[Server], None],
    follow: Callable[[Server], Iterator[object]],
    config: str = "",
) -> float:
    """From loading the static data to the last report."""
    analyses = f'analyses = "{path}"\n' if (path := trial.path("analyses")) else ""
    records = f'records.time_field = "{field}"\n' if (field := trial.case.format.time_field) else ""
    with (
        ThreadPoolExecutor() as pool,
        serving(trial.folder, f'{analyses}[streams]\nlateness = "3s"\n{records}{config}') as server,
    ):
        start = time.perf_counter()
        for name, address in [("ontology", "/ontology"), ("rules", "/rules"), ("static", "/store?default")]:
            if path := trial.path(name):
                send(server, "PUT", address, path.read_bytes())
        reports = follow(server)
        received = pool.submit(lambda: sum(1 for _ in islice(reports, trial.reports)))
        publish(server)
        server.request("POST", "/streams/s/watermark", json.dumps({"time": trial.end}))
        assert received.result(300) == trial.reports
        return time.perf_counter() - start


def post(trial: Trial, server: Server) -> None:
    for batch in trial.batches:
        send(server, "POST", "/streams/s/events", batch, trial.case.format.media_type).read()


def follow_lines(trial: Trial, server: Server) -> Iterator[object]:
    server.request("PUT", f"/queries/q?stream={trial.stream()}", PREFIXES + trial.case.query)
    lines: Iterator[object] = send(server, "GET", "/queries/q/results?follow")
    return lines


def http(trial: Trial) -> float:
    return served(trial, lambda server: post(trial, server), lambda server: follow_lines(trial, server))


def websocket(trial: Trial) -> float:
    def follow(server: Server) -> Iterator[object]:
        socket = stack.enter_context(
            connect(f"ws://127.0.0.1:{server.port}/subscribe", proxy=None, max_size=None)
        )
        socket.send(
            json.dumps({"subscribe": {"sparql": PREFIXES + trial.case.query, "stream": trial.stream()}})
        )
        assert "notification" in json.loads(socket.recv())
        return iter(socket)

    with ExitStack() as stack:
        return served(trial, lambda server: post(trial, server), follow)


def mqtt(trial: Trial) -> float:
    topic, port = f"t{time.time_ns()}", int(trial.broker.url.rpartition(":")[2])

    def publish(server: Server) -> None:
        messages: list[Any] = [(topic, batch, 1) for batch in trial.batches]
        multiple(messages, "127.0.0.1", port, auth={"username": USER, "password": PASSWORD})
        wait_until(lambda: server.total("messages") >= len(messages), "all are stored")

    source = f'url = "{trial.broker.url}"\nuser = "{USER}"\npassword = "{PASSWORD}"\ntopic = "{topic}"\nstream = "s"'
    config = f'[sources.in]\n{source}\nformat = "{trial.case.format.extension}"'
    return served(trial, publish, lambda server: follow_lines(trial, server), config)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def one_shot(count: int, folder: Path) -> dict[str, float]:
    """An event is here a static triple, which is loaded and then queried."""
    data, query = folder / "data.ttl", folder / "once.rq"
    data.write_text(static(count))
    query.write_text(ONE_SHOT)
    line = [BINARY, "query", str(query), f"--static={data}"]
    with serving(folder) as server:
        return {
            "command": seconds(lambda: subprocess.run(line, capture_output=True, check=True)),
            "python": seconds(lambda: tripletide.query(query, data)),
            "http": seconds(lambda: send(server, "PUT", "/store?default", data.read_bytes()))
            + seconds(
                lambda: send(server, "POST", "/sparql", ONE_SHOT.encode(), "application/sparql-query").read()
            ),
        }


def space(count: int, folder: Path) -> dict[str, float]:
    """An event is here an entry, which is written and then taken, a hundred to a call."""
    values = [
        f'<urn:{one.id}> <urn:note> "{one.note}" ; <urn:value> {one.value} .' for one in readings(count)
    ]
    lots = [values[start : start + 100] for start in range(0, count, 100)]
    with serving(folder) as server, tripletide.Space() as embedded:
        server.request("PUT", "/containers/c", "{}")
        embedded.create("c")

        def call(action: str, body: object) -> str:
            return server.request("POST", f"/containers/c/{action}", json.dumps(body))

        return {
            "python": seconds(lambda: [embedded.write("c", *lot) for lot in lots])
            + seconds(lambda: [embedded.take("c", count=len(lot)) for lot in lots]),
            "http": seconds(
                lambda: [call("write", {"entries": [{"value": one} for one in lot]}) for lot in lots]
            )
            + seconds(
                lambda: [call("take", {"selectors": [{"fifo": True, "count": len(lot)}]}) for lot in lots]
            ),
        }


INTERFACES = [command, library, python, http, websocket, mqtt]


def main(count: str = "100000", *only: str) -> None:
    sizes = [int(count) // 100, int(count)]
    events = [readings(size) for size in sizes]
    print("| Feature | Command | Library | Python | HTTP | WebSocket | MQTT |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as root:
        make_certificate(Path(root))
        broker = Mosquitto(Path(root))

        def measure(feature: str, some: list[Reading]) -> dict[str, float]:
            with tempfile.TemporaryDirectory(dir=root) as folder:
                if feature not in CASES:
                    return (space if feature == "space" else one_shot)(len(some), Path(folder))
                trial = prepare(CASES[feature], some, Path(folder) / "case", broker)
                return {interface.__name__: interface(trial) for interface in INTERFACES}

        broker.start()
        try:
            for feature in only or [*CASES, "one-shot query", "space"]:
                small, large = (measure(feature, some) for some in events)
                cells = [
                    f"{small[name] * 1000:.0f} ms, {sizes[1] / large[name] / 1000:.0f}k"
                    if name in small
                    else ""
                    for name in (interface.__name__ for interface in INTERFACES)
                ]
                print(f"| {feature} | {' | '.join(cells)} |", flush=True)
        finally:
            broker.stop()


if __name__ == "__main__":
    main(*sys.argv[2:])
