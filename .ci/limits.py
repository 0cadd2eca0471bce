"""Goes just past the limits on size and nesting, under a cap on memory and time: limits.py TRIPLETIDE

Each must be refused by name.
"""

import gzip
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from urllib.parse import quote

from services import Server

# The cap on time is to catch a case that never ends, and must hold on a busy machine.
SECONDS, MEGABYTES = 150, 1500
LIMITS = 'limits = { query_rows = 2_000_000, query_time = "2s", wait = "PT0.1S" }'
MIB = 1 << 20
STAMP = "<http://www.w3.org/ns/prov#generatedAtTime>"
PROV = "PREFIX prov: <http://www.w3.org/ns/prov#>\n"
ANY = "ASK { ?s ?p ?o }"

Files = dict[str, str | bytes]


def nest(opening: str, core: str, closing: str, depth: int) -> str:
    return opening * depth + core + closing * depth


def numbered(template: str, count: int) -> str:
    return "".join(template.replace("#", str(number)) for number in range(count))


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, content: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(content)) + content


def cases() -> Iterator[tuple[str, Files]]:
    """What the message must say, and files that are named after their flags."""
    for cause, query in [
        ("16777216", ANY.ljust(16 * MIB + 1)),
        ("128", "ASK " + nest("{", "", "}", 129)),
        ("2000", "ASK { FILTER (" + "false || " * 2000 + "true) }"),
        ("10000", "SELECT * {} ORDER BY " + "?s " * 10_001),
        ("512", "ASK { " + numbered("?s <urn:p#> ?o . ", 513) + "}"),
        ("256", "ASK { FILTER (1 " + "+ 1 " * 257 + ") }"),
        ("4", f"SELECT ({nest('GROUP_CONCAT(', '1', ')', 5)} AS ?x) {{}}"),
        (
            "20000",
            f"ASK {numbered('FROM NAMED WINDOW <w#> ON <s> [NOW] ', 9)} {{ {nest('WINDOW ?w { ', '', '}', 5)} }}",
        ),
        ("10,000 years", "ASK FROM STREAM <s> [RANGE P3660001D STEP P1D] {}"),
    ]:
        yield cause, {"query.rq": query}
    rule = "CONSTRUCT { ?s <urn:q> ?o } WHERE { %s }"
    yield "64", {"rules.rq": rule % numbered("?s <urn:p#> ?o . ", 65)}
    yield "10000", {"rules.rq": rule % numbered("{ ?s <urn:a#> ?o } UNION { ?s <urn:b#> ?o } ", 14)}
    counter = "CONSTRUCT { ?s <urn:p> ?n } WHERE { ?s <urn:p> ?o BIND (%s AS ?n) }"
    for growth in ["?o + 1", "CONCAT(STR(?o), STR(?o))"]:
        yield "values", {"rules.rq": counter % growth, "static.ttl": "<urn:s> <urn:p> 1 ."}

    long = "x" * 16 * MIB
    for name, text in [
        ("nq", f'<urn:s> <urn:p> "{long}" .\n'),
        ("csv", f"t,a\n2026-01-01,{long}\n"),
        ("jsonl", f'{{"a": "{long}"}}'),
        ("json", f'[{{"a": "{long}"}}]'),
        ("xml", f"<a>{long}</a>"),
    ]:
        yield "16 MiB", {f"stream.{name}": text}
    yield "64", {"stream.json": nest('{"a":', "1", "}", 65)}
    yield "2048", {"stream.json": json.dumps({"a" * 2049: 1})}
    yield "128", {"stream.xml": nest("<a>", "", "</a>", 129)}
    yield "1024", {"stream.xml": "<a" + numbered(" a#=''", 1025) + "/>"}
    yield "256", {"stream.xml": "<a" + numbered(" xmlns:a#='urn:a'", 257) + "/>"}
    yield "2048", {"stream.xml": f"<{'a' * 2049}/>"}
    yield "256 MiB", {"stream.jelly": varint(256 * MIB + 1) + bytes(100)}
    options = field(1, field(1, b"\x10\x01\x48" + varint(MIB + 1) + b"\x78\x01"))
    yield "1048576", {"stream.jelly": varint(len(options)) + options}
    columns = field(1, field(1, b"\x10\x01\x48\x08\x78\x03")) + field(2, b"\x08" + varint(4 * MIB + 1))
    yield "4194304", {"stream.jelly": varint(len(columns)) + columns}

    def mapped(record: object, pattern: str, template: str = "[] <urn:p> ?a") -> Files:
        return {
            "stream.json": json.dumps(record),
            "mapping.rq": f"CONSTRUCT {{ {template} }} WHERE {{ {pattern} }}",
        }

    values = numbered("# ", 1001)
    yield "1000000", mapped({"a": [1] * 1001, "b": [1] * 1000}, "FILTER (?a = ?b)")
    yield "64", mapped({f"a{number}": [1] for number in range(65)}, "", numbered("[] <urn:p> ?a# . ", 65))
    yield "1000000", mapped({"a": 1}, f"VALUES ?b {{ {values} }} VALUES ?c {{ {values} }}")
    yield (
        "10000000",
        mapped(
            {"a": [1] * 1000, "b": [1] * 1000},
            "",
            numbered("?EVENT <urn:p#> ?a . ", 10) + "?EVENT <urn:q> ?b",
        ),
    )
    yield "16 MiB", mapped({"a": "x" * MIB}, f"BIND (CONCAT({'?a, ' * 16}'x') AS ?b)", "[] <urn:p> ?b")
    yield (
        "256 MiB",
        mapped({"a": "x" * MIB, "b": list(range(257))}, "BIND (CONCAT(?a, STR(?b)) AS ?c)", "[] <urn:p> ?c"),
    )

    event = '<urn:e#> prov:generatedAtTime "2026-01-02" ; <urn:p> 1 .\n'
    yield (
        "100000",
        {"stream.ttl": PROV + numbered(event, 100_001) + event.replace("#", "").replace("-02", "-01")},
    )
    yield "9999", {"stream.ttl": PROV + event.replace("2026", "10000")}
    model = "predictions.p = { stream = 's', query = 'cells.rq', long = 'P1D', step = 'P1D', rank = %d }"
    cells: Files = {"cells.rq": "SELECT * { ?row ?column ?o BIND (1000000001 AS ?weight) }"}
    yield "1,000", cells | {"analyses.toml": model % 1001}
    yield "billion", cells | {"analyses.toml": model % 1}


def cap() -> None:
    """Stacks and the allocator reserve far more than they use, so this only keeps the machine safe."""
    resource.setrlimit(resource.RLIMIT_DATA, (8 << 30, 8 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (2 * SECONDS, 2 * SECONDS))


def judge(cause: str, message: str, start: float, megabytes: float, patience: int = SECONDS) -> bool:
    seconds, line = time.monotonic() - start, message.strip().partition("\n")[0]
    is_right = (
        cause.replace(",", "") in line.replace(",", "") and seconds < patience and megabytes < MEGABYTES
    )
    print(
        f"{'ok' if is_right else 'FAILED':6} {seconds:5.2f} s {megabytes:5.0f} MB  {line[-130:]}", flush=True
    )
    return is_right


def try_command(tripletide: str, cause: str, files: Files) -> bool:
    if not any(name.startswith("stream") for name in files):
        files["stream.ttl"] = f'<urn:e> {STAMP} "2026-01-01" ; <urn:p> 1 .'
    with tempfile.TemporaryDirectory() as folder:
        for name, content in ({"query.rq": ANY} | files).items():
            Path(folder, name).write_bytes(content.encode() if isinstance(content, str) else content)
        flags = [f"--{Path(name).stem}={name}" for name in files if name not in ("query.rq", "cells.rq")]
        start, line = time.monotonic(), ["/usr/bin/time", "-qf", "%M", tripletide, "run", "query.rq", *flags]
        result = subprocess.run(line, cwd=folder, capture_output=True, text=True, check=False, preexec_fn=cap)
    *messages, kibibytes = result.stderr.splitlines()
    errors = "\n".join(message for message in messages if message.startswith("error"))
    return judge(
        cause,
        errors if result.returncode == 1 else f"status {result.returncode}",
        start,
        int(kibibytes) / 1000,
    )


def requests() -> Iterator[tuple[str, str, str | bytes]]:
    events, ahead = "POST /streams/s/events", datetime.now(UTC) + timedelta(minutes=61)
    yield "268435456", events, gzip.compress(b"\n" * (256 * MIB + 1), 1)
    yield "expands", events, f"PREFIX : <urn:{'x' * 65536}> :s :p {':o, ' * 400} :o ."
    yield "expands", events, f"<a xmlns='urn:{'x' * 2000}'>{'<b>1</b>' * 40_000}</a>"
    yield "an hour", events, f'<urn:e> {STAMP} "{ahead.isoformat()}" ; <urn:p> 1 .'
    yield "an hour", "POST /streams/s/watermark", json.dumps({"time": ahead.isoformat()})
    yield "2048", f"POST /streams/{'s' * 2049}/events", "<urn:s> <urn:p> 1 ."
    yield "2048", f"PUT /queries/{'q' * 2049}", ANY
    yield "16777216", "POST /containers/c/write", "{}".ljust(16 * MIB + 1)
    yield "64", "POST /containers/c/read", json.dumps({"selectors": [{"any": True}] * 65})
    consumer = (
        "<ConsumerReference><Address xmlns='http://www.w3.org/2005/08/addressing'>http://localhost/</Address>"
    )
    topics = f"<Filter><TopicExpression>{numbered('a#|', 100)}a</TopicExpression></Filter>"
    namespace = "http://docs.oasis-open.org/wsn/b-2"
    yield (
        "up to 100",
        "POST /notifications/s",
        f"<Subscribe xmlns='{namespace}'>{consumer}</ConsumerReference>{topics}</Subscribe>",
    )
    values = numbered("# ", 1000)
    cube = " ".join(f"VALUES ?{name} {{ {values} }}" for name in "abc")
    yield "budget", "POST /sparql", f"SELECT * {{ {cube} }}"
    sieve = " ".join(f"VALUES ?{name} {{ {numbered('# ', 80)} }}" for name in "abc")
    mapping = quote(f"CONSTRUCT {{ <urn:s> <urn:p> ?n }} {{ {sieve} FILTER (?a + ?b + ?c < ?n) }}")
    yield "10 s", f"{events}?mapping={mapping}", '{"n": 0}\n' * 5000
    yield "budget", "POST /sparql", f"SELECT (SUM(?a * ?b * ?c) AS ?n) {{ {cube} }}"


def answer(server: Server, line: str, body: str | bytes) -> str:
    """Why a request is refused, or nothing."""
    method, path = line.split(" ")
    media_type = "application/sparql-query" if path == "/sparql" else "text/plain"
    content = body.encode() if isinstance(body, str) else body
    request = urllib.request.Request(
        f"http://127.0.0.1:{server.port}{path}", content, {"Content-Type": media_type}, method=method
    )
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=SECONDS)
    except urllib.error.HTTPError as refusal:
        return str(
            json.load(refusal)["detail"] if "json" in refusal.headers["Content-Type"] else refusal.read()
        )
    return ""


def try_server(
    tripletide: str, cause: str, attempt: Callable[[Server], str], config: str = "", seconds: int = SECONDS
) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        server = Server(tripletide, Path(folder), "server", f"{LIMITS}\n{config}")
        server.start()
        try:
            assert server.child
            resource.prlimit(server.child.pid, resource.RLIMIT_DATA, (8 << 30, 8 << 30))
            server.request("PUT", "/containers/c", "{}")
            start, message = time.monotonic(), attempt(server) or "it was taken"
            status = Path(f"/proc/{server.child.pid}/status").read_text()
            return judge(cause, message, start, int(status.partition("VmHWM:")[2].split()[0]) / 1000, seconds)
        finally:
            server.stop(kill=True)


def main(tripletide: str) -> None:
    outcomes = [try_command(tripletide, cause, files) for cause, files in cases()]
    for cause, line, body in requests():
        outcomes.append(try_server(tripletide, cause, partial(answer, line=line, body=body)))
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]))
