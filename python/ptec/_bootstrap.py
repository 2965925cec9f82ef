"""Starts one of the servers that the command carries, in a Python where the package need not be installed.

Its arguments are a count of modules, each module's name and source, and then the server's own arguments. The last
module is the server, and the others run when they are imported.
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
    end = 2 + 2 * int(sys.argv[1])
    names, sources = [f"{PACKAGE}.{name}" for name in sys.argv[2:end:2]], sys.argv[3:end:2]
    del sys.argv[1:end]
    sys.meta_path.insert(0, Carried(dict(zip(names, sources, strict=True))))
    import_module(names[-1]).serve()


if __name__ == "__main__":
    main()
