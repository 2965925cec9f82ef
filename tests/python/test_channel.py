"""The end of the connection that the command's helpers hold."""

import os
import socket
import struct
import subprocess
import sys

from harness import ROOT

HELPER = """
import resource, sys
from _channel import Channel
channel = Channel()
channel.send_fields(channel.receive().decode(), resource.getrlimit(resource.RLIMIT_CORE), repr(sys.stdin.read()))
channel.receive()
"""


def test_a_helper_dumps_no_core_holds_no_stray_file_and_prompts_read_nothing():
    (ours, theirs), (reader, writer) = socket.socketpair(), os.pipe()
    helper = subprocess.Popen(
        [sys.executable, "-B", "-c", HELPER], stdin=theirs, pass_fds=[writer], cwd=ROOT / "python/ptec"
    )
    try:
        os.close(writer)
        theirs.close()
        ours.sendall(struct.pack("Q", 2) + b"hi")
        (size,) = struct.unpack("Q", ours.recv(8, socket.MSG_WAITALL))
        assert ours.recv(size, socket.MSG_WAITALL).split(b"\0") == [b"hi", b"(0, 0)", b"''"]
        os.set_blocking(reader, False)
        assert os.read(reader, 1) == b""
    finally:
        helper.kill()
        helper.wait()
        os.close(reader)
