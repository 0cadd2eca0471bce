"""Round trips through real brokers, with restarts: brokers.py TRIPLETIDE [BENCHES]

Given the benchmark program, it times each source against its client crate instead.
"""

import json
import re
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from kafka_log import TransactionLog
from logins import MECHANISMS, mutual_tls
from services import (
    CERTIFIED,
    PASSWORD,
    USER,
    ActiveMQ,
    Broker,
    Kafka,
    Mosquitto,
    Server,
    call,
    make_certificate,
    wait_until,
)

RECORDS = 'records = { time_field = "time" }'
NUMBERS = "SELECT ?n { ?record <urn:tripletide:field:n> ?n }"
TIMED = 200_000


def readings(numbers: range) -> list[str]:
    return [
        json.dumps({"time": 1767225600000 + n, "n": n, "room": f"r{n % 100}", "degrees": 21.5})
        for n in numbers
    ]


@contextmanager
def running(server: Server) -> Iterator[Server]:
    server.start()
    try:
        server.wait_for_connections()
        yield server
    except AssertionError:
        print(server.log.read_text()[-3000:])
        raise
    finally:
        server.stop(kill=True)


def round_trip(tripletide: str, folder: Path, broker: Broker) -> None:
    """Readings go in by a subtree of topics, and come out as a query's reports and as a stream's events."""
    config = f"""
        [sources.in]\n{broker.settings}\ntopic = "plant/*"\n{RECORDS}
        [sinks.reports]\n{broker.settings}\nquery = "numbers"\ntopic = "out"
        [sinks.events]\n{broker.settings}\nstream = "plant/a"\ntopic = "copies/a"
    """
    reports, copies = dict(broker.read("out")), dict(broker.read("copies/a"))
    with running(Server(tripletide, folder, type(broker).__name__, config)) as server:
        server.request("PUT", "/queries/numbers?stream=plant/*", NUMBERS)
        broker.publish("plant/a", [*readings(range(1000)), "{broken"])
        wait_until(lambda: server.events("plant/a") == 1000, "the first readings are stored")
        broker.stop()
        broker.start()
        broker.publish("plant/b/c", readings(range(1000, 3000)))
        wait_until(lambda: server.events("plant/b/c") > 0, "the source is back")
        server.stop(kill=True)
        broker.publish("plant/a", readings(range(3000, 4000)))
        server.start()
        wait_until(lambda: server.events("plant/a") >= 2000, "the backlog is stored")
        wait_until(lambda: server.events("plant/b/c") >= 2000, "the other backlog is stored")
        server.request("POST", "/streams/plant%2F*/watermark", '{"time": "2026-01-02"}')

        def has_all() -> bool:
            reports.update(broker.read("out"))
            copies.update(broker.read("copies/a"))
            rows = (row for text in reports.values() for row in json.loads(text)["results"]["bindings"])
            return {int(row["n"]["value"]) for row in rows} == set(range(4000)) and len(copies) >= 2000

        wait_until(has_all, "every reading has come back")
        assert sorted(reports) == list(range(1, len(reports) + 1))
        assert server.events("plant/a") + server.events("plant/b") == 4000 or not broker.identifies_messages
        assert "{broken" in server.request("GET", "/streams/dead-letters%2Fin/events")


def through_queues(tripletide: str, folder: Path, broker: ActiveMQ) -> None:
    config = f"""
        [sources.in]\n{broker.settings}\nqueue = "jobs"
        [sinks.out]\n{broker.settings}\nstream = "jobs"\nqueue = "done"
    """
    with running(Server(tripletide, folder, "queues", config)) as server:
        broker.jms("producer", "jobs", "--messageCount", 3, "--message", '{"n": 7}')
        wait_until(lambda: server.total("messages") == 6, "three have come and gone")
        broker.jms("consumer", "done", "--messageCount", 3)
        assert server.request("GET", "/streams/jobs/events").count('field:n> "7"') == 3


def packets_and_xml(tripletide: str, folder: Path, broker: Broker) -> None:
    """One server sends an event in each format, and another stores what it gets."""
    formats = ["packet", "packet-base32", "xml"]

    def tables(role: str, stream: str) -> str:
        table = '[{role}.{name}]\n{broker}\ntopic = "{name}"\nformat = "{name}"\nstream = "{stream}"\n'
        return "".join(
            table.format(role=role, name=name, broker=broker.settings, stream=stream or f"{name}.in")
            for name in formats
        )

    with (
        running(Server(tripletide, folder, "packer", tables("sinks", "out"))) as sender,
        running(Server(tripletide, folder, "unpacker", tables("sources", ""))) as receiver,
    ):
        sender.request("POST", "/streams/out/events", "<reading><room>café</room></reading>")
        wait_until(lambda: all(receiver.events(f"{name}.in") == 1 for name in formats), "each has come")
        assert all(
            'field:room> "café"' in receiver.request("GET", f"/streams/{name}.in/events") for name in formats
        )


def long_backlog(tripletide: str, folder: Path, broker: Broker) -> None:
    """Mosquitto sends all of it at once, whatever the receive maximum."""
    config = f'[sources.in]\n{broker.settings}\ntopic = "backlog"'
    with running(Server(tripletide, folder, "backlog", config)) as server:
        server.stop()
        broker.publish("backlog", readings(range(100_000)))
        server.start()
        wait_until(lambda: server.events("backlog") >= 100_000, "the backlog is stored")
        assert "has failed" not in server.log.read_text()


def transactions(tripletide: str, folder: Path, mechanism: str) -> None:
    """librdkafka, reading the same log, says what has been committed."""
    with TransactionLog(folder) as log:
        login = [
            "security.protocol=sasl_ssl",
            f"sasl.mechanism={mechanism}",
            f"ssl.key.location={folder}/key.pem",
        ]
        login += [f"ssl.{role}.location={folder}/ca.pem" for role in ["ca", "certificate"]]
        login += [f"sasl.username={USER}", f"sasl.password={PASSWORD}", "isolation.level=read_committed"]
        flags = [part for setting in login for part in ["-X", setting]]
        lines = call(
            "kcat", "-b", log.address, *flags, "-C", "-t", "paid", "-o", "beginning", "-e"
        ).splitlines()
        expected = [json.loads(line)["n"] for line in lines]
        assert expected == [1, 4, 6, 7, 9], expected
        config = f"""
            [sources.in]\nurl = "kafkas://{log.address}"\ntopic = "paid"
            {CERTIFIED}\nsasl = "{mechanism.lower()}"\nuser = "{USER}"\npassword = "{PASSWORD}"
        """
        with running(Server(tripletide, folder, mechanism, config)) as server:
            wait_until(lambda: server.total("messages") >= len(expected), "the records are stored")
            events = server.request("GET", "/streams/paid/events")
            assert [int(n) for n in re.findall(r'field:n> "(\d+)"', events)] == expected


class Readings(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response_only(200 if self.headers["Authorization"] == "Bearer secret" else 401)
        body = "\n".join(readings(range(3))).encode()
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def over_https(tripletide: str, folder: Path) -> None:
    """A resource is read only if each side knows the other's certificate."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Readings) as site:
        site.socket = mutual_tls(folder).wrap_socket(site.socket, server_side=True)
        threading.Thread(target=site.serve_forever, daemon=True).start()
        common = f'url = "https://localhost:{site.server_port}/"\nevery = "1h"\ntoken = "secret"\n{RECORDS}'
        authority, own = CERTIFIED.split("\n", 1)
        tls = {"known": CERTIFIED, "anonymous": authority, "distrustful": own}
        config = "".join(f'[sources.{name}]\nstream = "{name}"\n{common}\n{tls[name]}\n' for name in tls)
        server = Server(tripletide, folder, "https", config)
        server.start()
        try:
            wait_until(lambda: server.events("known") == 3, "the readings are stored")
            wait_until(
                lambda: sum(bool(one["status"]["error"]) for one in server.get("/connectors")) == 2,
                "two fail",
            )
            assert server.events("") == 3
        finally:
            server.stop(kill=True)
            site.shutdown()


def relay(tripletide: str, folder: Path, brokers: list[Broker]) -> None:
    """Two servers each join all the brokers both ways, so that every route is a loop."""
    tables = (
        f'[{role}.c{number}]\n{broker.settings}\nstream = "ring"\n'
        for role in ["sources", "sinks"]
        for number, broker in enumerate(brokers)
    )
    config = "".join(tables)
    with ExitStack() as stack:
        servers = [stack.enter_context(running(Server(tripletide, folder, name, config))) for name in "ab"]
        servers[0].request("POST", "/streams/ring/events", "[] <urn:says> 'hello' .")
        # Each of the first server's sinks sends it, and both servers hear each of those.
        wait_until(
            lambda: all(server.total("messages") >= len(brokers) for server in servers), "it is relayed"
        )
        wait_until(lambda: servers[0].total("echoes") >= 2 * len(brokers) - 1, "it has come back")
        assert [server.events("ring") for server in servers] == [1, 1]


def measure(tripletide: str, benches: str, folder: Path, broker: Broker) -> None:
    """Both read the same backlog, for which each has subscribed beforehand."""
    config = f'[sources.in]\nurl = "{broker.url}"\ntopic = "timed"\n{RECORDS}\n'
    config += "" if isinstance(broker, Kafka) else f'user = "{USER}"\npassword = "{PASSWORD}"'
    alone = [benches, "consume", broker.url, "timed", USER, PASSWORD]
    with running(Server(tripletide, folder, type(broker).__name__, config)) as server:
        call(*alone, 0)
        server.stop()
        broker.publish("timed", readings(range(TIMED)))
        theirs = TIMED / float(call(*alone, TIMED))
        server.start()
        start = time.monotonic()
        wait_until(lambda: server.total("messages") >= TIMED, "all are stored", 600)
        ours = TIMED / (time.monotonic() - start)
    print(
        f"| {type(broker).__name__} | {ours / 1000:.0f}k | {theirs / 1000:.0f}k | {ours / theirs:.0%} |",
        flush=True,
    )


def main(tripletide: str, benches: str | None = None) -> None:
    tripletide = str(Path(tripletide).resolve())
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        make_certificate(folder)
        mosquitto, activemq = Mosquitto(folder), ActiveMQ(folder)
        brokers = [mosquitto, Kafka(folder), activemq]
        if benches:
            print("| Broker | Source | Client crate alone | Share |\n|---|---|---|---|")
        for broker in brokers:
            stack.callback(broker.stop)
            broker.start()
            if benches:
                measure(tripletide, benches, folder, broker)
            else:
                round_trip(tripletide, folder, broker)
                print(f"{type(broker).__name__}: nothing is lost across restarts", flush=True)
        if not benches:
            through_queues(tripletide, folder, activemq)
            packets_and_xml(tripletide, folder, mosquitto)
            long_backlog(tripletide, folder, mosquitto)
            for mechanism in MECHANISMS:
                transactions(tripletide, folder, mechanism)
            over_https(tripletide, folder)
            relay(tripletide, folder, brokers)
            print("An event that is relayed through all of them is stored once")


if __name__ == "__main__":
    main(*sys.argv[1:])
