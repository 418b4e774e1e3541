"""Messages to and from gpushard: a line of JSON, then the byte strings whose sizes it lists."""

from __future__ import annotations

import array
import json
import os
import socket
from typing import Any, NamedTuple, Sequence


class HungUpError(Exception):
    """gpushard has closed its end."""


class Message(NamedTuple):
    kind: str
    body: Any
    blobs: list[bytes]
    descriptors: list[int]


class Channel:
    """One end of a Unix stream socket."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        connection.settimeout(None)
        self._buffer = bytearray()
        self._descriptors = array.array("i")

    def send(self, kind: str, body: Any = None, blobs: Sequence[bytes] = ()) -> None:
        head = json.dumps({"kind": kind, "body": body, "sizes": [len(blob) for blob in blobs]})
        try:
            self.connection.sendall(b"".join([head.encode(), b"\n", *blobs]))
        except ConnectionError as error:
            raise HungUpError(error) from error

    def receive(self) -> Message:
        """Returns the next message, or raises HungUpError."""
        end = self._buffer.find(b"\n")
        while end < 0:
            searched = len(self._buffer)
            self._fill()
            end = self._buffer.find(b"\n", searched)
        head = json.loads(self._take(end + 1))
        blobs = [self._take(size) for size in head.get("sizes", ())]
        descriptors = [self._descriptors.pop(0) for _ in range(head.get("files", 0))]
        return Message(head["kind"], head.get("body"), blobs, descriptors)

    def _take(self, size: int) -> bytes:
        while len(self._buffer) < size:
            self._fill()
        taken = bytes(self._buffer[:size])
        del self._buffer[:size]
        return taken

    def _fill(self) -> None:
        try:
            data, extras, _, _ = self.connection.recvmsg(
                1 << 16, socket.CMSG_SPACE(64), socket.MSG_CMSG_CLOEXEC
            )
        except ConnectionError as error:
            raise HungUpError(error) from error
        if not data:
            raise HungUpError("it has exited")
        self._buffer += data
        for _, kind, payload in extras:
            if kind == socket.SCM_RIGHTS:
                self._descriptors.frombytes(payload)


def inherited() -> Channel:
    """Returns the channel of a worker that gpushard started, and hides it from the worker's children."""
    descriptor = int(os.environ.pop("GPUSHARD_CHANNEL"))
    os.set_inheritable(descriptor, False)
    return Channel(socket.socket(fileno=descriptor))


def apply_changes(environment: Any, changes: Any) -> dict[str, Any]:
    """Edits a mapping of variables as a message's set and unset fields say, and returns what undoes that."""
    before = {name: environment.get(name) for name in (*changes.get("unset", ()), *changes.get("set", ()))}
    for name in changes.get("unset", ()):
        environment.pop(name, None)
    environment.update(changes.get("set", {}))
    return {
        "set": {name: value for name, value in before.items() if value is not None},
        "unset": [name for name, value in before.items() if value is None],
    }
