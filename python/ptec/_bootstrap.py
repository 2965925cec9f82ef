"""Starts one of the servers that the command carries, in a Python where the package need not be installed.

Its arguments are a count of modules, each module's name and source, and then the server's own arguments. A module
follows those that it imports, and the last one is the server.
"""

import sys

# The current folder may be a model's, whose files must not be imported.
sys.path[:] = filter(None, sys.path)

from types import ModuleType  # noqa: E402

PACKAGE = "_ptec_carried"


def main() -> None:
    end = 2 + 2 * int(sys.argv[1])
    names, sources = sys.argv[2:end:2], sys.argv[3:end:2]
    del sys.argv[1:end]
    sys.modules[PACKAGE] = ModuleType(PACKAGE)
    for name, source in zip(names, sources, strict=True):
        module = sys.modules[f"{PACKAGE}.{name}"] = ModuleType(f"{PACKAGE}.{name}")
        module.__package__ = PACKAGE
        exec(compile(source, f"ptec/{name}.py", "exec"), vars(module))
    module.serve()


if __name__ == "__main__":
    main()
