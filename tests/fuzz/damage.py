"""Changes one byte of a model's file, or cuts it short, many times over.

    damage.py MODEL.pt2 INPUTS.npz [--count N] [--seed N] [-- COMPILE FLAGS]

A damaged .pt2 must be refused, or compile and run to the same bytes as the whole one. A .pte has no checksum, so its
damaged copies need only not crash `run` or `inspect`. Each command gets 1 GB of heap and 5 seconds.
"""

import argparse
import io
import os
import random
import struct
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path


class Fault(Exception):
    pass


def ptec(*args: object, result: Path | None = None) -> bytes | None:
    """What the command wrote to `result`, or None if it refused."""
    command = ["prlimit", f"--data={10**9}", os.environ["PTEC"], *map(str, args)]
    if result:
        result.unlink(missing_ok=True)
    try:
        done = subprocess.run(command, capture_output=True, timeout=5)
    except subprocess.TimeoutExpired:
        raise Fault(f"{args[0]} took over 5 s") from None
    if done.returncode == 0:
        return result.read_bytes() if result else done.stdout
    if done.returncode != 1 or b"error: " not in done.stderr or (result and result.exists()):
        raise Fault(f"{args[0]} ended with {done.returncode}: {done.stderr[:300]!r}")
    return None


def structure(data: bytes) -> list[int]:
    """The offsets that say where things are. Weights are most of a file, and a change to one is the dullest kind."""
    if data.startswith(b"PK"):
        entries = zipfile.ZipFile(io.BytesIO(data)).infolist()
        headers = [at for e in entries for at in range(e.header_offset, e.header_offset + 30 + len(e.filename))]
        return headers + list(range(data.index(b"PK\1\2", entries[-1].header_offset), len(data)))
    spans = [range(struct.unpack_from("<Q", data, 16)[0] if data[8:12] == b"eh00" else len(data))]
    at = 0
    while (at := data.find(b"XH00", at + 1)) > 0:
        spans.append(range(at - 4, at - 4 + sum(struct.unpack_from("<II", data, at + 6))))
    return [at for span in spans for at in span]


def damaged(data: bytes, count: int, seed: int) -> Iterator[tuple[str, bytes]]:
    chance, places = random.Random(seed), structure(data)
    for _ in range(count):
        at = chance.choice(places) if chance.random() < 0.7 else chance.randrange(len(data))
        if chance.random() < 0.1:
            yield f"cut at {at}", data[:at]
        else:
            byte = data[at] ^ chance.choice([1 << chance.randrange(8), chance.randrange(1, 256)])
            yield f"byte {at} = {byte}", data[:at] + bytes([byte]) + data[at + 1 :]


def sweep(model: Path, inputs: Path, count: int, seed: int = 0, flags: Sequence[str] = ()) -> Counter[str]:
    """Counts the outcomes. Each fault has its own key, which starts with FAULT."""
    outcomes: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        pt2, pte, out = Path(scratch, "model.pt2"), Path(scratch, "model.pte"), Path(scratch, "out")

        def run(path: Path) -> bytes | None:
            return ptec("run", path, inputs, "-o", out, "--threads", 1, result=out / "0.npz")

        def export_results() -> list[bytes | None]:
            return [ptec("compile", pt2, "-o", pte, *flags, result=pte), run(pt2)]

        def export_outcome() -> str:
            results = export_results()
            if any(result not in (None, expected) for result, expected in zip(results, whole, strict=True)):
                raise Fault("another result")
            return "the same" if any(results) else "refused"

        def program_outcome() -> str:
            ptec("inspect", pte)
            return "ran" if run(pte) else "refused"

        pt2.write_bytes(model.read_bytes())
        whole = export_results()
        assert whole[0] and whole[1], "the whole file is refused"
        for path, data, outcome in ((pt2, pt2.read_bytes(), export_outcome), (pte, whole[0], program_outcome)):
            for change, copy in damaged(data, count, seed):
                path.write_bytes(copy)
                try:
                    outcomes[f"{path.suffix} {outcome()}"] += 1
                except Fault as fault:
                    outcomes[f"FAULT {path.suffix} {change}: {fault}"] += 1
    return outcomes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("inputs", type=Path)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    args = parser.parse_args(sys.argv[1:split])
    found = sweep(args.model, args.inputs, args.count, args.seed, sys.argv[split + 1 :])
    for outcome, times in sorted(found.items()):
        print(f"{times:6} {outcome}")
    sys.exit(any(outcome.startswith("FAULT") for outcome in found))
