"""A broker with one partition, which holds transactions. librdkafka's mock has no markers, TLS or SASL."""

import socketserver
import struct
import threading
from pathlib import Path
from typing import Self

from logins import MECHANISMS, Login, log_in, mutual_tls

ABORT, COMMIT = "abort", "commit"
# A batch at each offset: its producer, and a number or a marker. Producer -1 has no transactions.
PRODUCERS = [1, 2, 2, 1, -1, 2, 2, 2, 2, 1, 2, 1, -1, 3, -1]
CONTENTS = [1, 2, 3, COMMIT, 4, 5, ABORT, 6, 7, 8, COMMIT, ABORT, 9, 10, 11]
ABORTED = [(2, 1, 6), (1, 9, 11)]  # producer, first offset, marker
STABLE = 13  # Producer 3 has not finished.
BATCHES_TO_A_FETCH = 2
PRODUCE, FETCH, LIST_OFFSETS, METADATA, HANDSHAKE, VERSIONS, AUTHENTICATE = 0, 1, 2, 3, 17, 18, 36
SPOKEN = {PRODUCE: 3, FETCH: 4, LIST_OFFSETS: 1, METADATA: 1, HANDSHAKE: 1, VERSIONS: 0, AUTHENTICATE: 0}


def pack(form: str, *values: object) -> bytes:
    return struct.pack(">" + form, *values)


def text(value: str) -> bytes:
    return pack("h", len(value)) + value.encode()


def array(*items: bytes) -> bytes:
    return pack("i", len(items)) + b"".join(items)


def sized(data: bytes) -> bytes:
    return pack("i", len(data)) + data


def short(data: bytes) -> bytes:
    """After its length as a varint of one byte."""
    return bytes([2 * len(data)]) + data


def crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def batch(offset: int) -> bytes:
    producer, content = PRODUCERS[offset], CONTENTS[offset]
    is_marker, millis = isinstance(content, str), 1767225600000 + offset
    key, value = (
        (pack("hh", 0, content == COMMIT), bytes(6)) if is_marker else (b"", f'{{"n": {content}}}'.encode())
    )
    attributes = 0x10 * (producer > 0) + 0x20 * is_marker
    body = pack("hiqqqhi", attributes, 0, millis, millis, producer, 0, 0)
    body += array(short(bytes(3) + short(key) + short(value) + bytes(1)))
    return pack("q", offset) + sized(pack("ibI", 0, 2, crc32c(body)) + body)


def fetch(start: int) -> bytes:
    end = min(start + BATCHES_TO_A_FETCH, STABLE)
    aborted = [
        pack("qq", producer, first) for producer, first, last in ABORTED if first < end and last >= start
    ]
    return (
        pack("ihqq", 0, 0, len(CONTENTS), STABLE)
        + array(*aborted)
        + sized(b"".join(map(batch, range(start, end))))
    )


class Connection(socketserver.StreamRequestHandler):
    is_known = False
    login: Login

    def handle(self) -> None:
        while len(size := self.rfile.read(4)) == 4:
            request = self.rfile.read(int.from_bytes(size))
            self.wfile.write(sized(request[4:8] + self.answer(request)))

    def answer(self, request: bytes) -> bytes:
        kind, version = struct.unpack(">hh", request[:4])
        if kind == VERSIONS:
            ranges = (pack("hhh", key, 0, greatest) for key, greatest in SPOKEN.items())
            return pack("h", 35 * (version > 0)) + array(*ranges)
        body = request[10 + int.from_bytes(request[8:10]) :]
        if kind == HANDSHAKE:
            self.login = log_in(body[2:].decode())
            next(self.login)
            return pack("h", 0) + array(*map(text, MECHANISMS))
        if kind == AUTHENTICATE:
            try:
                return pack("hh", 0, -1) + sized(self.login.send(body[4:]))
            except StopIteration as end:
                self.is_known = end.value is not None
                return pack("hh", 58 * (not self.is_known), -1) + sized(end.value or b"")
        assert self.is_known
        if kind == METADATA:
            broker = pack("i", 1) + text("localhost") + pack("ih", self.request.getsockname()[1], -1)
            partition = pack("hii", 0, 0, 1) + 2 * array(pack("i", 1))
            return (
                array(broker)
                + pack("i", 1)
                + array(pack("h", 0) + text("paid") + bytes(1) + array(partition))
            )
        if kind == LIST_OFFSETS:
            return array(text("paid") + array(pack("ihqq", 0, 0, -1, 0)))
        return pack("i", 0) + array(text("paid") + array(fetch(int.from_bytes(request[-12:-4]))))


class TransactionLog(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), Connection)
        self.socket = mutual_tls(folder).wrap_socket(self.socket, server_side=True)
        self.address = f"localhost:{self.server_address[1]}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
