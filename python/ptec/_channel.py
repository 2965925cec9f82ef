"""A helper's end of the connection that src/base/worker.h makes. A message is its length and its bytes."""

import select
import socket
import struct
import threading
from collections.abc import Callable

DESCRIPTOR = 3
LENGTH = struct.Struct("Q")


class Channel:
    def __init__(self, on_hangup: Callable[[], object]) -> None:
        """`on_hangup` must end the process: Ctrl-C ends ptec at once, perhaps while its helper is at work."""
        self.socket = socket.socket(fileno=DESCRIPTOR)

        def watch() -> None:
            hangup = select.poll()
            hangup.register(DESCRIPTOR, 0)
            hangup.poll()
            on_hangup()

        threading.Thread(target=watch, daemon=True).start()

    def send(self, message: bytes | memoryview) -> None:
        self.socket.sendall(LENGTH.pack(len(message)))
        self.socket.sendall(message)

    def send_fields(self, *fields: object) -> None:
        """As text, with zero bytes between."""
        self.send("\0".join(map(str, fields)).encode(errors="surrogateescape"))

    def receive(self) -> bytearray:
        return self._read(*LENGTH.unpack(self._read(LENGTH.size)))

    def receive_shared(self) -> int:
        """The descriptor of shared memory."""
        self._read(LENGTH.size)
        return socket.recv_fds(self.socket, 1, 1)[1][0]

    def _read(self, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            if not (count := self.socket.recv_into(rest)):
                raise EOFError
            rest = rest[count:]
        return data
