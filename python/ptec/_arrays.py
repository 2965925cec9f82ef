"""NumPy's arrays and PyTorch's tensors, to the library's and back."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Raw = tuple[str, Sequence[int], Any]

# NumPy has no bfloat16, so those travel as their bits.
NUMPY_NAMES = {
    "bool": "bool",
    "u8": "uint8",
    "i8": "int8",
    "i16": "int16",
    "u16": "uint16",
    "i32": "int32",
    "i64": "int64",
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
}
OUR_NAMES = {np.dtype(theirs): ours for ours, theirs in NUMPY_NAMES.items()}


def loaded_torch() -> Any:
    """PyTorch if the program has imported it. If not, nothing that we are handed is PyTorch's."""
    return sys.modules.get("torch")


def is_tensor(value: object) -> bool:
    return (torch := loaded_torch()) is not None and isinstance(value, torch.Tensor)


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray | np.generic | int | float) or is_tensor(value)


def viewed(value: Any) -> tuple[str, NDArray[Any]]:
    """Our name for its dtype, and its own memory, unless that is on another device or in another byte order."""
    if is_tensor(value):
        torch = loaded_torch()
        value = value.detach().cpu().resolve_neg()
        if value.dtype == torch.bfloat16:
            return "bf16", value.view(torch.int16).numpy()
        value = value.numpy()
    array = np.asarray(value)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder())
    if array.dtype in OUR_NAMES:
        return OUR_NAMES[array.dtype], array
    if array.dtype.name == "bfloat16":  # From ml_dtypes.
        return "bf16", array.view(np.int16)
    raise TypeError(f"an array of {array.dtype} cannot be an input")


def lent(value: Any) -> Raw:
    """The engine reads row-major data, so only an array in another order is copied."""
    dtype, array = viewed(value)
    return dtype, array.shape, array if array.flags.c_contiguous else np.ascontiguousarray(array)


def widened(bits: NDArray[Any]) -> NDArray[Any]:
    """The bits of bfloat16 as float32, which holds each exactly."""
    wide = bits.view(np.uint16).astype(np.uint32)
    wide <<= 16
    return wide.view(np.float32)


def to_numpy(value: Any) -> NDArray[Any]:
    dtype, array = viewed(value)
    return widened(array) if dtype == "bf16" else array


def received(raw: Raw, as_tensor: bool) -> Any:
    dtype, sizes, data = raw
    array = np.frombuffer(data, "int16" if dtype == "bf16" else NUMPY_NAMES[dtype]).reshape(sizes)
    if not as_tensor:
        return widened(array) if dtype == "bf16" else array
    tensor = loaded_torch().from_numpy(array)
    return tensor.view(loaded_torch().bfloat16) if dtype == "bf16" else tensor


def update(target: Any, raw: Raw) -> None:
    """Does to the caller's array what the model did to its input."""
    if is_tensor(target):
        target.detach().copy_(received(raw, True))
    else:
        target[...] = received(raw, False)
