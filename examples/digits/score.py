"""score.py RUN ...: prints the accuracy of RUN/0.npz and the size of RUN.pte. Needs only the standard library."""

import ast
import struct
import sys
import zipfile
from pathlib import Path


def read_scores(path: str) -> list[tuple[float, ...]]:
    """The rows of the first array in an .npz file, which must be a float32 matrix."""
    with zipfile.ZipFile(path) as archive:
        npy = archive.read(archive.namelist()[0])
    start = 10 if npy[6] == 1 else 12  # Later versions of the format give the header's length in four bytes.
    end = start + int.from_bytes(npy[8:start], "little")
    header = ast.literal_eval(npy[start:end].decode())
    if header["descr"] != "<f4" or header["fortran_order"] or len(header["shape"]) != 2:
        sys.exit(f"{path} does not hold a float32 matrix")
    return list(struct.iter_unpack(f"<{header['shape'][1]}f", npy[end:]))


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    labels = Path(__file__).with_name("labels.txt").read_text().strip()
    print("Accuracy on images that the model was not trained on, on ptec's engine:")
    for run in map(Path, sys.argv[1:]):
        rows = read_scores(f"{run}/0.npz")
        if len(rows) != len(labels):
            sys.exit(f"{run} has scores for {len(rows)} images, not {len(labels)}")
        right = sum(row.index(max(row)) == int(label) for row, label in zip(rows, labels, strict=True))
        size = run.with_suffix(".pte").stat().st_size / 1000
        print(f"  {run.name:6} {right / len(labels):.1%} ({right} of {len(labels)}), in a program of {size:.1f} kB")


if __name__ == "__main__":
    main()
