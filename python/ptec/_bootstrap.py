"""Starts one of the servers that the command carries, in a Python where the package need not be installed.

Its arguments are the source of _channel, and then the server's own. The first message has each other module's name and
source. The last of those is the server, and the others run when they are imported.
"""

import sys

# The current folder may be a model's, whose files must not be imported.
sys.path[:] = filter(None, sys.path)

from importlib import import_module  # noqa: E402
from importlib.abc import Loader, MetaPathFinder  # noqa: E402
from importlib.machinery import ModuleSpec  # noqa: E402
from types import ModuleType  # noqa: E402

PACKAGE = "_ptec_carried"


class Carried(MetaPathFinder, Loader):
    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = {PACKAGE: "", **sources}

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=name == PACKAGE) if name in self.sources else None

    def exec_module(self, module: ModuleType) -> None:
        file = f"ptec/{module.__name__.rpartition('.')[2]}.py"
        exec(compile(self.sources[module.__name__], file, "exec"), vars(module))


def main() -> None:
    carried = Carried({f"{PACKAGE}._channel": sys.argv.pop(1)})
    sys.meta_path.insert(0, carried)
    channel = import_module(f"{PACKAGE}._channel").Channel()
    fields = channel.receive().decode().split("\0")
    names = [f"{PACKAGE}.{name}" for name in fields[::2]]
    carried.sources.update(zip(names, fields[1::2], strict=True))
    import_module(names[-1]).serve(channel)


if __name__ == "__main__":
    main()
