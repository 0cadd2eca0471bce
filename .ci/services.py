"""Brokers and servers on loopback, each with its own client."""

import ctypes
import json
import socket
import subprocess
import time
import urllib.error
import urllib.request
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

import stomp

USER, PASSWORD = "ann", "correct horse"
# One certificate is the authority's, the servers' and the client's.
CERTIFIED = 'ca = "ca.pem"\ncertificate = "ca.pem"\nkey = "key.pem"'


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_until(condition: Callable[[], object], what: str, seconds: int = 90) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)


def call(*command: object, lines: list[str] | None = None) -> str:
    text = "".join(line + "\n" for line in lines or [])
    result = subprocess.run(list(map(str, command)), input=text, capture_output=True, text=True, check=False)
    assert result.returncode == 0, f"{command[0]}: {result.stderr}"
    return result.stdout


def make_certificate(folder: Path) -> None:
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    key = ["-newkey", "rsa:2048", "-nodes", "-keyout", folder / "key.pem"]
    call(
        "openssl",
        "req",
        "-x509",
        *key,
        *subject,
        "-addext",
        "basicConstraints=CA:FALSE",
        "-out",
        folder / "ca.pem",
    )


class Process:
    """A program that listens on a port."""

    def __init__(self, command: list[object], port: int, log: Path) -> None:
        self.command, self.port, self.log = list(map(str, command)), port, log
        self.child: subprocess.Popen[bytes] | None = None

    def is_listening(self) -> bool:
        assert self.child and self.child.poll() is None, self.log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def start(self) -> None:
        with self.log.open("a") as log:
            self.child = subprocess.Popen(self.command, stdout=log, stderr=log, cwd=self.log.parent)
        wait_until(self.is_listening, f"{self.command[0]} listens")

    def stop(self, *, kill: bool = False) -> None:
        if self.child:
            self.child.kill() if kill else self.child.terminate()
            self.child.wait()


class Server(Process):
    def __init__(self, tripletide: str, folder: Path, name: str, config: str) -> None:
        port, path = free_port(), folder / f"{name}.toml"
        path.write_text(f'data = "{name}"\nlisten = "127.0.0.1:{port}"\n{config}')
        super().__init__([tripletide, "serve", "--config", path], port, folder / f"{name}.log")

    def request(self, method: str, path: str, body: str = "") -> str:
        request = urllib.request.Request(f"http://127.0.0.1:{self.port}{path}", body.encode(), method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return str(response.read().decode())

    def get(self, path: str) -> Any:
        return json.loads(self.request("GET", path))

    def total(self, figure: str) -> int:
        return sum(connector["status"][figure] for connector in self.get("/connectors"))

    def events(self, prefix: str) -> int:
        return sum(stream["offset"] for stream in self.get("/streams") if stream["name"].startswith(prefix))

    def wait_for_connections(self) -> None:
        wait_until(
            lambda: self.total("connected") == len(self.get("/connectors")), f"{self.log} shows connections"
        )


class Broker(ABC):
    """`settings` are a connector's, with TLS and credentials where the broker has them. `url` is without TLS."""

    settings: str
    url: str
    identifies_messages = True
    process: Process

    def start(self) -> None:
        self.process.start()

    def stop(self) -> None:
        self.process.stop()

    @abstractmethod
    def publish(self, path: str, messages: list[str]) -> None: ...

    @abstractmethod
    def read(self, path: str) -> list[tuple[int, str]]:
        """The `seq` and the text of the messages that have come since the last call."""


class Mosquitto(Broker):
    identifies_messages = False

    def __init__(self, folder: Path) -> None:
        port, secure = free_port(), free_port()
        call("mosquitto_passwd", "-c", "-b", folder / "passwords", USER, PASSWORD)
        (folder / "mosquitto.conf").write_text(
            f"user {call('id', '-un')}password_file {folder}/passwords\nmax_queued_messages 0\n"
            f"persistence true\npersistence_location {folder}/\nlistener {port} 127.0.0.1\n"
            f"listener {secure} 127.0.0.1\ncertfile {folder}/ca.pem\nkeyfile {folder}/key.pem\n"
            f"cafile {folder}/ca.pem\nrequire_certificate true\n"
        )
        self.process = Process(
            ["/usr/sbin/mosquitto", "-c", "mosquitto.conf"], secure, folder / "mosquitto.log"
        )
        self.settings = (
            f'url = "mqtts://localhost:{secure}"\n{CERTIFIED}\nuser = "{USER}"\npassword = "{PASSWORD}"'
        )
        self.url = f"mqtt://127.0.0.1:{port}"
        self.flags = ["-h", "127.0.0.1", "-p", str(port), "-V", "5", "-q", "1", "-u", USER, "-P", PASSWORD]

    def publish(self, path: str, messages: list[str]) -> None:
        # The client loses track beyond its 65,535 packet identifiers.
        for start in range(0, len(messages), 20_000):
            call("mosquitto_pub", *self.flags, "-t", path, "-l", lines=messages[start : start + 20_000])

    def read(self, path: str) -> list[tuple[int, str]]:
        command = [
            "mosquitto_sub",
            *self.flags,
            "-t",
            path,
            "-c",
            "-i",
            path,
            "-x",
            "600",
            "-W",
            "1",
            "-F",
            "%j",
        ]
        messages = map(
            json.loads, subprocess.run(command, capture_output=True, check=False).stdout.splitlines()
        )
        return [(int(one["properties"]["user-properties"]["seq"]), one["payload"]) for one in messages]


class ActiveMQ(Broker):
    def __init__(self, folder: Path) -> None:
        self.port, secure, self.native = free_port(), free_port(), free_port()
        keys = ["-in", folder / "ca.pem", "-inkey", folder / "key.pem", "-passout", "pass:secret"]
        call("openssl", "pkcs12", "-export", *keys, "-out", folder / "keys.p12")
        (folder / "activemq.xml").write_text(f"""<beans xmlns="http://www.springframework.org/schema/beans"
            xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:schemaLocation="
            http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans.xsd
            http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">
          <broker xmlns="http://activemq.apache.org/schema/core" useJmx="false" dataDirectory="{folder}/activemq">
            <plugins><simpleAuthenticationPlugin><users>
              <authenticationUser username="{USER}" password="{PASSWORD}" groups="users"/>
            </users></simpleAuthenticationPlugin></plugins>
            <sslContext><sslContext keyStore="file:{folder}/keys.p12" keyStorePassword="secret"/></sslContext>
            <transportConnectors>
              <transportConnector uri="tcp://127.0.0.1:{self.native}"/>
              <transportConnector uri="stomp://127.0.0.1:{self.port}"/>
              <transportConnector uri="stomp+ssl://127.0.0.1:{secure}"/>
            </transportConnectors>
          </broker></beans>""")
        home = "/usr/share/activemq"
        self.java: list[object] = [
            "java",
            f"-Dactivemq.home={home}",
            f"-Dactivemq.base={folder}",
            "-jar",
            f"{home}/bin/activemq.jar",
        ]
        command = [*self.java, "start", f"xbean:file:{folder}/activemq.xml"]
        self.process = Process(command, secure, folder / "activemq.log")
        self.settings = (
            f'url = "stomps://localhost:{secure}"\nca = "ca.pem"\nuser = "{USER}"\npassword = "{PASSWORD}"'
        )
        self.url = f"stomp://127.0.0.1:{self.port}"

    def jms(self, action: str, queue: str, *flags: object) -> str:
        """Runs ActiveMQ's own producer or consumer."""
        login = ["--brokerUrl", f"tcp://127.0.0.1:{self.native}", "--user", USER, "--password", PASSWORD]
        return call(*self.java, action, *login, "--destination", f"queue://{queue}", *flags)

    def connect(self, name: str) -> Any:
        connection: Any = stomp.Connection12([("127.0.0.1", self.port)])
        connection.connect(USER, PASSWORD, wait=True, headers={"client-id": name})
        return connection

    def publish(self, path: str, messages: list[str]) -> None:
        connection, topic = self.connect("publisher"), "/topic/" + path.replace("/", ".")
        for start in range(0, len(messages), 5000):
            transaction = connection.begin()
            for message in messages[start : start + 5000]:
                connection.send(topic, message, persistent="true", transaction=transaction)
            connection.commit(transaction)
        self.leave(connection)

    def leave(self, connection: Any) -> None:
        connection.disconnect(receipt="left")
        wait_until(lambda: not connection.is_connected(), "the client has left")

    def read(self, path: str) -> list[tuple[int, str]]:
        messages = []

        class Listener(stomp.ConnectionListener):  # type: ignore[misc]
            def on_message(self, frame: Any) -> None:
                messages.append((int(frame.headers["seq"]), frame.body))

        connection = self.connect(path)
        connection.set_listener("", Listener())
        connection.subscribe(
            "/topic/" + path.replace("/", "."), "0", headers={"activemq.subscriptionName": path}
        )
        time.sleep(1)
        self.leave(connection)
        return messages


class Kafka(Broker):
    """librdkafka's mock cluster, which speaks Kafka's protocol but has no TLS or SASL."""

    def __init__(self, _: Path) -> None:
        self.library = ctypes.CDLL("librdkafka.so.1")
        for name in ["rd_kafka_new", "rd_kafka_mock_cluster_new"]:
            getattr(self.library, name).restype = ctypes.c_void_p
        self.library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        client = ctypes.c_void_p(self.library.rd_kafka_new(0, None, None, 0))
        self.cluster = ctypes.c_void_p(self.library.rd_kafka_mock_cluster_new(client, 1))
        self.address = self.library.rd_kafka_mock_cluster_bootstraps(self.cluster).decode()
        self.url = f"kafka://{self.address}"
        self.settings = f'url = "{self.url}"\n'
        self.offsets: dict[str, int] = {}
        for topic in [b"plant.a", b"plant.b.c", b"out", b"copies.a", b"ring", b"timed"]:
            self.library.rd_kafka_mock_topic_create(self.cluster, topic, 8, 1)

    def start(self) -> None:
        self.library.rd_kafka_mock_broker_set_up(self.cluster, 1)

    def stop(self) -> None:
        self.library.rd_kafka_mock_broker_set_down(self.cluster, 1)

    def publish(self, path: str, messages: list[str]) -> None:
        spread = ["-X", "sticky.partitioning.linger.ms=0", "-z", "snappy"]
        call("kcat", "-b", self.address, "-P", "-t", path.replace("/", "."), *spread, lines=messages)

    def read(self, path: str) -> list[tuple[int, str]]:
        place = ["-t", path.replace("/", "."), "-p", "0", "-o", str(self.offsets.get(path, 0))]
        messages = list(
            map(json.loads, call("kcat", "-b", self.address, "-C", *place, "-e", "-J").splitlines())
        )
        self.offsets[path] = self.offsets.get(path, 0) + len(messages)
        return [(int(one["headers"][one["headers"].index("seq") + 1]), one["payload"]) for one in messages]
