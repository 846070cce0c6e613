"""The errors that users see. Each message names the cause, the place and the fix."""


class OutboardError(Exception):
    """A failure that the command line reports without a traceback.

    Attributes:
        exit_status: What the command then ends with.
    """

    exit_status = 2


class InputError(OutboardError, ValueError):
    """A file, flag or setting is wrong."""


class DeviceUnavailable(OutboardError):
    """A device or toolchain cannot run here."""

    exit_status = 3


class CompileError(OutboardError):
    """A kernel is outside the language. The message shows the user's file, line and a caret.

    Attributes:
        filename, lineno: That place.
    """

    def __init__(self, message: str, filename: str = "", lineno: int = 0) -> None:
        super().__init__(message)
        self.filename = filename
        self.lineno = lineno


class OutOfMemory(OutboardError, MemoryError):
    """A device has no room for an array, or for a kernel's scratch."""


class RaceError(OutboardError, RuntimeError):
    """The debug device saw two items touch one element, so that the result would depend on their order.

    See docs/language.md#shared-elements.
    """
