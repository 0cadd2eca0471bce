"""Runs every benchmark, and rewrites the tables and plots of docs/performance.md: all.py SHARED [--resume]

Run .ci/run first, which installs the brokers, and use its Python: target/reference/bin/python.
What each part prints is kept in target/benchmarks, and --resume goes on with a run that was cut short.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import plots
import targets
from tables import Table, read_tables, replace_tables

ROOT = Path(__file__).resolve().parent.parent
DOCS, RELEASE, RESULTS = ROOT / "docs", ROOT / "target/release", ROOT / "target/benchmarks"
COMMAND, BENCHES = RELEASE / "tripletide", RELEASE / "tripletide-benches"
ASPECTS = {
    "server": ["ingest", "latency", "endurance"],
    "scale": ["windows", "events", "durable", "idle", "shapes", "data"],
    "analyses": ["trust", "accuracy", "training"],
}


def parts(shared: Path) -> dict[str, list[object]]:
    plain = ["headline", "scaling", "operators", "formats", "library", "pruning", "space"]
    return {
        **{name: [BENCHES, name] for name in plain},
        **{f"{name}-{one}": [BENCHES, name, one] for name, aspects in ASPECTS.items() for one in aspects},
        "expiration": [BENCHES, "expiration", "--plot", DOCS / "expiration.svg"],
        "closure": [BENCHES, "closure", shared / "suites"],
        "brokers": [sys.executable, ".ci/brokers.py", COMMAND, BENCHES],
        "python": [sys.executable, "benches/python.py", COMMAND, BENCHES, 200_000],
        "interfaces": [sys.executable, "benches/interfaces.py", COMMAND],
        "cluster": [".ci/cluster", COMMAND, shared, 200_000, 1000],
    }


def build() -> None:
    """The Python package is put together from the same build, since a wheel would compile all again."""
    line = ["cargo", "build", "--release", "--workspace", "--exclude", "tripletide-conformance"]
    subprocess.run(line, env=os.environ | {"PYO3_BUILD_EXTENSION_MODULE": "1"}, check=True)
    shutil.rmtree(RESULTS, ignore_errors=True)
    shutil.copytree("python/tripletide", RESULTS / "tripletide")
    shutil.copy(RELEASE / "lib_native.so", RESULTS / "tripletide/_native.abi3.so")


def measure(name: str, line: list[object]) -> list[Table]:
    path = RESULTS / f"{name}.md"
    if not path.exists():
        environment = os.environ | {"PYTHONPATH": str(RESULTS)}
        path.write_bytes(subprocess.check_output([str(word) for word in line], env=environment))
    print(f"{name}\n\n{path.read_text()}", flush=True)
    return read_tables(path.read_text())


def main(shared: str, *flags: str) -> None:
    lines = parts(Path(shared).resolve())
    os.chdir(ROOT)
    if "--resume" not in flags:
        build()
    results = {name: measure(name, line) for name, line in lines.items()}
    outcomes = targets.judge(results)
    tables = [targets.summary(outcomes), *(table for found in results.values() for table in found)]
    page = DOCS / "performance.md"
    page.write_text(replace_tables(page.read_text(), tables))
    plots.throughput(results["headline"][0], results["operators"][0], DOCS / "throughput.svg")
    plots.margins(outcomes, DOCS / "targets.svg")


if __name__ == "__main__":
    main(*sys.argv[1:])
