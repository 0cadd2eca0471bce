"""Goes just past a server's limits on how much is under way: crowds.py TRIPLETIDE [--slow]

Each must be refused by name, and the server must go on. --slow adds those that take half a minute or more.
"""

import json
import os
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice

from limits import ANY, MIB, answer, numbered, try_server
from services import Server, wait_until
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

PUBLISH = ("POST /streams/s/events", "<urn:s> <urn:p> 1 .")


def begin(server: Server, held: ExitStack, line: str, body: str, length: int | None = None) -> socket.socket:
    """Sends a request, or with a `length` only its headers, and leaves its connection open."""
    connection = held.enter_context(socket.create_connection(("127.0.0.1", server.port)))
    media_type = "application/sparql-query" if line.endswith("sparql") else "text/plain"
    headers = f"Host: localhost\r\nContent-Type: {media_type}\r\nContent-Length: {length or len(body)}"
    headers += "\r\nExpect: 100-continue" if length else ""
    connection.sendall(f"{line} HTTP/1.1\r\n{headers}\r\n\r\n{'' if length else body}".encode())
    # The server asks for a body once it has made room for it.
    assert not length or connection.recv(4096).startswith(b"HTTP/1.1 100")
    return connection


def first_refusal(server: Server, line: str, body: str) -> str:
    refusals: list[str] = []

    def is_refused() -> bool:
        refusals.extend(filter(None, [answer(server, line, body)]))
        return bool(refusals)

    wait_until(is_refused, f"{line} is refused")
    return refusals[0]


def bodies(count: int, length: int) -> Callable[[Server, ExitStack], str]:
    def crowd(server: Server, held: ExitStack) -> str:
        for _ in range(count):
            begin(server, held, *PUBLISH, length)
        return first_refusal(server, *PUBLISH)

    return crowd


def one_shots(server: Server, held: ExitStack) -> str:
    cube = " ".join(f"VALUES ?{name} {{ {numbered('# ', 500)} }}" for name in "abc")
    for _ in range(4 * len(os.sched_getaffinity(0))):
        begin(server, held, "POST /sparql", f"ASK {{ {cube} FILTER (?a + ?b + ?c < 0) }}")
    return first_refusal(server, "POST /sparql", ANY)


def waiters(server: Server, held: ExitStack) -> str:
    def take(number: int, timeout: object) -> tuple[str, str]:
        selector = {"semantic": f"SELECT ?entry {{ ?entry <urn:p> ?value{number} }}"}
        return "POST /containers/c/take", json.dumps({"selectors": [selector], "timeout_ms": timeout})

    for number in range(256):
        begin(server, held, *take(number, "forever"))
    wait_until(lambda: len(server.get("/containers/c/waiters")) == 256, "all are waiting")
    return answer(server, *take(256, 1))


def socket_message(server: Server, held: ExitStack) -> str:
    connection = held.enter_context(connect(f"ws://127.0.0.1:{server.port}/subscribe", proxy=None))
    with suppress(ConnectionClosed):
        connection.send(" " * (MIB + 1))
    try:
        return str(connection.recv())
    except ConnectionClosed as closed:
        return closed.rcvd.reason if closed.rcvd else "it closed without a reason"


def subscriptions(server: Server, held: ExitStack) -> str:
    connection = held.enter_context(connect(f"ws://127.0.0.1:{server.port}/subscribe", proxy=None))
    for number in range(10_001):
        connection.send(
            json.dumps({"subscribe": {"sparql": f"ASK {{ ?s <urn:p> {number} }}", "stream": "t"}})
        )
        reply = json.loads(connection.recv())
        assert ("error" in reply) == (number == 10_000), reply
    return str(reply["error_description"])


def silence(server: Server, held: ExitStack) -> str:
    return begin(server, held, *PUBLISH, 100).recv(4096).decode().partition("\r\n\r\n")[2]


def transactions(server: Server, held: ExitStack) -> str:
    connection = begin(server, held, "POST /transactions", "")
    lot = b"POST /transactions HTTP/1.1\r\nHost: localhost\r\n\r\n" * 999_999
    threading.Thread(target=connection.sendall, args=[lot], daemon=True).start()
    answers = (line for line in held.enter_context(connection.makefile("rb")) if b"HTTP/1.1 20" in line)
    next(islice(answers, 999_999, None))
    return answer(server, "POST /transactions", "")


class Oversized(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response_only(200)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(b" " * (256 * MIB + 1))


def source_message(server: Server, _: ExitStack) -> str:
    wait_until(lambda: server.get("/connectors")[0]["status"]["error"], "the source has failed")
    return str(server.get("/connectors")[0]["status"]["error"])


def survived(crowd: Callable[[Server, ExitStack], str]) -> Callable[[Server], str]:
    def attempt(server: Server) -> str:
        with ExitStack() as held:
            refusal = crowd(server, held)
        wait_until(lambda: not answer(server, *PUBLISH), "it takes events again")
        return refusal

    return attempt


def main(tripletide: str, *flags: str) -> None:
    cases = [
        ("overloaded", bodies(256, 100)),
        ("overloaded", bodies(2, 256 * MIB)),
        ("overloaded", one_shots),
        ("256", waiters),
        ("1048576", socket_message),
        ("10000", subscriptions),
    ]
    outcomes = [try_server(tripletide, cause, survived(crowd)) for cause, crowd in cases]
    with ThreadingHTTPServer(("127.0.0.1", 0), Oversized) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        source = f'[sources.big]\nurl = "http://127.0.0.1:{site.server_port}/"\nstream = "big"\nevery = "1h"'
        outcomes.append(try_server(tripletide, "256 MiB", survived(source_message), source))
    for cause, crowd in [("did not come", silence), ("1000000", transactions)] * ("--slow" in flags):
        outcomes.append(try_server(tripletide, cause, survived(crowd), seconds=600))
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]), *sys.argv[2:])
