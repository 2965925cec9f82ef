from collections.abc import Iterable


def printable(text: str) -> str:
    """A name from a model must not drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


class Error(Exception):
    """A refusal: something about the model, a file or an option.

    `message` says what, `notes` are further facts, and `remedy` says what to do, or is empty.
    """

    __module__ = "ptec"

    def __init__(self, message: str, notes: Iterable[str] = (), remedy: str = "") -> None:
        self.message, self.notes, self.remedy = message, list(notes), remedy
        super().__init__(message, self.notes, remedy)

    def __str__(self) -> str:
        lines = [self.message, *(f"  note: {note}" for note in self.notes)]
        return "\n".join(map(printable, [*lines, f"  help: {self.remedy}"] if self.remedy else lines))


class Bug(Exception):
    """A fault in ptec itself. It is no `Error`, so code that handles refusals does not hide it."""

    __module__ = "ptec"

    def __str__(self) -> str:
        return f"this is a bug in ptec: {super().__str__()}\n  help: please report it, with the model if you can"
