import sys
from pathlib import Path

from harness import PTEC

# `make python` puts the package beside the command.
sys.path.insert(0, str(Path(PTEC).parent / "python"))
