"""A helper's end of the connection that src/base/channel.h describes. A message is its length and its bytes."""

import os
import select
import struct
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

LENGTH = struct.Struct("Q")
MOST_AT_ONCE = 1 << 30

if sys.platform == "win32":
    import _winapi
    import msvcrt

    def wait_for_hangup(descriptor: int) -> None:
        with suppress(OSError):
            while True:
                time.sleep(0.1)
                _winapi.PeekNamedPipe(msvcrt.get_osfhandle(descriptor))

    def detach() -> None:
        """Windows passes on only the standard streams."""

else:
    import resource

    def wait_for_hangup(descriptor: int) -> None:
        hangup = select.poll()
        hangup.register(descriptor, select.POLLHUP)
        # On macOS, a poll is spent once a message has come.
        while not hangup.poll(100):
            pass

    def detach() -> None:
        """Holds no file that ptec's host left open, and dumps no core: the runtime aborts on some bad programs."""
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):
            for descriptor in map(int, os.listdir("/dev/fd")):
                with suppress(OSError):
                    if descriptor > 2 and os.get_inheritable(descriptor):
                        os.close(descriptor)


class Channel:
    def __init__(self) -> None:
        """Takes over the standard input, so that a library's prompt cannot read a message."""
        detach()
        self.connection = os.fdopen(os.dup(0), "r+b", buffering=0)
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)

    def on_hangup(self, end: Callable[[], object]) -> None:
        """`end` must end the process: Ctrl-C ends ptec at once, perhaps while its helper is at work."""

        def watch() -> None:
            wait_for_hangup(self.connection.fileno())
            end()

        threading.Thread(target=watch, daemon=True).start()

    def send(self, message: bytes | memoryview) -> None:
        self._write(LENGTH.pack(len(message)))
        self._write(message)

    def send_fields(self, *fields: object) -> None:
        """As text, with zero bytes between."""
        self.send("\0".join(map(str, fields)).encode(errors="surrogateescape"))

    def receive(self) -> bytearray:
        return self._read(*LENGTH.unpack(self._read(LENGTH.size)))

    def _write(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self.connection.write(rest[:MOST_AT_ONCE]) :]

    def _read(self, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            if not (count := self.connection.readinto(rest[:MOST_AT_ONCE])):
                raise EOFError
            rest = rest[count:]
        return data
