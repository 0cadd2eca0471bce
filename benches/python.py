"""Times the Python package against the command: python.py TRIPLETIDE BENCHES [EVENTS]"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tripletide

BATCH = 1000
TRIPLES = "SELECT ?s ?p ?o { ?s ?p ?o }"


def seconds(work: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def knowledge(folder: Path) -> dict[str, Any]:
    return {kind: path for kind in ["static", "ontology"] if (path := folder / f"{kind}.ttl").exists()}


def command(binary: str, folder: Path) -> None:
    flags = [f"--{kind}={path}" for kind, path in knowledge(folder).items()]
    line = [binary, "run", str(folder / "query.rq"), f"--stream={folder}/stream.nq", *flags]
    subprocess.run(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)


def replay(folder: Path) -> None:
    """Every row becomes a dictionary of Python's values."""
    for report in tripletide.run(folder / "query.rq", folder / "stream.nq", **knowledge(folder)):
        assert report.rows


def push(folder: Path, batches: list[Any]) -> None:
    with tripletide.Engine(**knowledge(folder)) as engine:
        [stream] = set(engine.register(folder / "query.rq", callback=lambda report: report.rows).streams)
        for batch in batches:
            engine.push(stream, batch)


def events_of(folder: Path) -> list[tripletide.Event]:
    reports = tripletide.run(TRIPLES, folder / "stream.nq")
    return [tripletide.Event(report.time, [tuple(row.values()) for row in report]) for report in reports]


def main(binary: str, benches: str, count: str = "400000") -> None:
    print("| Query | Command | Replay | Push |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as root:
        subprocess.run([benches, "write", root, "--events", count], check=True)
        for folder in sorted(Path(root).iterdir()):
            events = events_of(folder)
            batches = [events[start : start + BATCH] for start in range(0, len(events), BATCH)]
            runs = [
                (seconds(command, binary, folder), seconds(replay, folder), seconds(push, folder, batches))
                for _ in range(3)
            ]
            base, *ours = (len(events) / statistics.median(times) for times in zip(*runs, strict=True))
            cells = " | ".join(f"{rate / 1000:.0f}k, {rate / base:.0%}" for rate in ours)
            print(f"| {folder.name} | {base / 1000:.0f}k | {cells} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
