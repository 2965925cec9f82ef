"""Calls and results as the runners read and write them, in little-endian 64-bit words.

call   = program, bytes of the method's name, count, value...
result = error code, count, value...
value  = ScalarType, rank, sizes..., dim order..., bytes of data | negative tag, word
bytes  = length, and then that many bytes
"""

import io
import struct

import torch

_NAMES = "uint8 int8 int16 int32 int64 float16 float32 float64"
DTYPES = {code: getattr(torch, name) for code, name in enumerate(_NAMES.split())} | {11: torch.bool, 15: torch.bfloat16}
CODES = {dtype: code for code, dtype in DTYPES.items()}
INTEGER, REAL, BOOLEAN, NONE = -1, -2, -3, -4


def pack_call(program, method, inputs):
    return _words(program) + _bytes(method.encode()) + _values(inputs)


def pack_result(error, outputs):
    return _words(error) + _values(outputs)


def unpack_calls(data):
    reader = _Reader(data)
    while reader.tell() < len(data):
        yield reader.word(), reader.bytes().decode(), reader.values()


def unpack_results(data):
    reader = _Reader(data)
    while reader.tell() < len(data):
        yield reader.word(), reader.values()


def _words(*numbers):
    return struct.pack(f"<{len(numbers)}q", *numbers)


def _bytes(data):
    return _words(len(data)) + data


def _values(values):
    return _words(len(values)) + b"".join(map(_value, values))


def _value(value):
    if value is None:
        return _words(NONE, 0)
    if isinstance(value, float):
        return _words(REAL) + struct.pack("<d", value)
    if isinstance(value, int):
        return _words(BOOLEAN if isinstance(value, bool) else INTEGER, value)
    order = list(range(value.ndim))
    if value.ndim in (4, 5) and not value.is_contiguous() and value.movedim(1, -1).is_contiguous():
        order = [0, *order[2:], 1]
    flat = value.detach().permute(order).flatten().clone(memory_format=torch.contiguous_format)
    data = flat.view(torch.uint8).numpy().tobytes()
    return _words(CODES[value.dtype], value.ndim, *value.shape, *order) + _bytes(data)


class _Reader(io.BytesIO):
    def word(self):
        return struct.unpack("<q", self.read(8))[0]

    def bytes(self):
        return self.read(self.word())

    def values(self):
        return [self.value() for _ in range(self.word())]

    def value(self):
        tag = self.word()
        if tag == REAL:
            return struct.unpack("<d", self.read(8))[0]
        if tag < 0:
            word = self.word()
            return {INTEGER: word, BOOLEAN: bool(word), NONE: None}[tag]
        rank = self.word()
        sizes, order = ([self.word() for _ in range(rank)] for _ in range(2))
        data = bytearray(self.bytes())
        flat = torch.frombuffer(data, dtype=DTYPES[tag]) if data else torch.empty(0, dtype=DTYPES[tag])
        return flat.reshape([sizes[axis] for axis in order]).permute([order.index(axis) for axis in range(rank)])
