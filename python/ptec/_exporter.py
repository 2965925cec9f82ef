"""The process in which PyTorch exports a checkpoint, which src/api/export_checkpoint.cpp starts.

Its arguments are the checkpoint's folder, a folder to write in, and the sizes as JSON. It sends one reply, as those of
_serve.py are. Whatever the libraries print goes nowhere.
"""

import json
import os
import shutil
import sys
from pathlib import Path

from ._channel import Channel
from ._errors import Error
from ._hub import INSTALL, OWN_EXPORT, exportable
from ._sizes import Sizes


def confine(scratch: str) -> None:
    """A config.json can name kernels and backbones on the hub, which the libraries would fetch and run."""
    sys.modules["kernels"] = None  # type: ignore[assignment]
    os.environ.pop("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", None)
    os.environ.update(
        HF_HUB_OFFLINE="1", USE_HUB_KERNELS="NO", TORCH_FORCE_WEIGHTS_ONLY_LOAD="1", TMPDIR=os.path.abspath(scratch)
    )


def first_lines(error: Exception) -> list[str]:
    return [line[:300] for line in f"{type(error).__name__}: {str(error).strip()}".splitlines() if line.strip()][:3]


def export(folder: Path, scratch: Path, sizes: Sizes) -> str:
    checkpoint = exportable(folder)
    try:
        # Only now, as it imports PyTorch, which takes seconds and reads the environment.
        from ._recipes import write_export

        return str(write_export(checkpoint, scratch, sizes))
    except Error:
        raise
    except ImportError as error:
        raise Error("exporting it needs a Python package that is missing", first_lines(error), INSTALL) from None
    except Exception as error:  # The libraries' own have no base in common.
        raise Error("PyTorch could not export it", first_lines(error), OWN_EXPORT) from None


def serve(channel: Channel) -> None:
    folder, scratch, sizes = sys.argv[1:]

    def abandon() -> None:
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)

    channel.on_hangup(abandon)
    confine(scratch)
    try:
        channel.send_fields("ok", export(Path(folder), Path(scratch), Sizes(**json.loads(sizes))))
    except Error as error:
        channel.send_fields("error", error.message, error.remedy, *error.notes)
    except Exception as error:
        channel.send_fields("bug", repr(error))
    os._exit(0)
