"""Stands in for runner.cpp on the releases whose wheels have no C++ libraries, and so no weight cache.

Importing PyTorch takes seconds, so it serves many runs: each line of its input is a JSON list of a log's path and the
runner's arguments, and it answers with the exit status of a fork that ran them.
"""

import functools
import json
import os
import signal
import sys
import traceback
from pathlib import Path

import torch
import wire

# The public module around this one would take ten seconds more to import.
from executorch.extension.pybindings import _portable_lib as portable_lib

CALL_FAILED = 1
TIMEOUT_S = 300


class SharedArenas:
    """What Python's Runtime wraps. It gives all methods the same arenas."""

    def __init__(self, path):
        self.load_method = functools.cache(portable_lib._load_program(path).load_method)

    def run_method(self, name, inputs):
        return self.load_method(name)(inputs)


@functools.cache
def lasting_bytes(path):
    """The binding borrows them."""
    return Path(path).read_bytes()


def load(source, paths):
    program, *weights = paths.split(",")
    if source == "shared":
        return SharedArenas(program)
    if source == "buffer":
        return portable_lib._load_for_executorch_from_buffer(lasting_bytes(program))
    return portable_lib._load_for_executorch(program, *weights)


def run(source, calls, results, *programs):
    modules = [load(source, paths) for paths in programs]
    with open(results, "wb") as out:
        for program, method, inputs in wire.unpack_calls(Path(calls).read_bytes()):
            try:
                out.write(wire.pack_result(0, modules[program].run_method(method, inputs)))
            except RuntimeError:
                traceback.print_exc(limit=0)
                out.write(wire.pack_result(CALL_FAILED, []))


def run_in_fork(log, *arguments):
    if (child := os.fork()) == 0:
        status = 1
        try:
            signal.alarm(TIMEOUT_S)
            for stream in (1, 2):
                os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
            run(*arguments)
            status = 0
        except BaseException:
            traceback.print_exc(limit=0)
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


if __name__ == "__main__":
    # Thread pools do not survive a fork.
    torch.set_num_threads(1)
    portable_lib._unsafe_reset_threadpool(1)
    for line in sys.stdin:
        print(run_in_fork(*json.loads(line)), flush=True)
