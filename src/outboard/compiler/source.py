"""The text of a user's function, as it was when the function was decorated."""

import ast
import inspect
import linecache
import sys
from functools import cached_property, lru_cache
from types import FunctionType

from outboard.compiler.diagnostics import Place, Refusal


class FunctionSource:
    def __init__(self, function: FunctionType) -> None:
        self.code = function.__code__
        self.filename = self.code.co_filename
        self._places: dict[tuple[int, int, int | None], Place] = {}
        # Read now: an editor may change the file before the first call.
        linecache.checkcache(self.filename)
        self.lines = linecache.getlines(self.filename, function.__globals__)
        if not self.lines and self.filename == "<string>" and sys.argv[:1] == ["-c"]:
            program = sys.orig_argv[-len(sys.argv)]  # code that it passes to `exec` has the same file name
            self.lines = program.splitlines(keepends=True) if f"def {self.code.co_name}" in program else []

    @cached_property
    def tree(self) -> ast.FunctionDef:
        found = _definitions("".join(self.lines)).get((self.code.co_name, self.code.co_firstlineno))
        if found is not None:
            return found
        if self.code.co_name == "<lambda>" or self.code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
            raise Refusal(f"`{self.code.co_name}` is not a plain function", "Write it with `def`.")
        if self.lines:
            raise Refusal(
                f"the file of `{self.code.co_name}` has changed since Python read it", "Run or import it again."
            )
        raise Refusal(
            f"the source of `{self.code.co_name}` cannot be read",
            "Define it in a file or a notebook cell, not through `exec`, standard input or `%%time`.",
        )

    @property
    def start(self) -> Place:
        """The first line of the definition; needs no parse."""
        line = self.code.co_firstlineno
        text = self.lines[line - 1] if line <= len(self.lines) else ""
        return Place(self.filename, line, text, len(text) - len(text.lstrip()), len(text.rstrip()))

    def parameter(self, name: str) -> Place:
        """Where a parameter is declared, or else the start."""
        try:
            declared = [node for node in ast.walk(self.tree.args) if isinstance(node, ast.arg) and node.arg == name]
        except Refusal:
            declared = []
        return self.place(declared[0]) if declared else self.start

    def place(self, node: ast.stmt | ast.expr | ast.arg) -> Place:
        span = node.lineno, node.col_offset, node.end_col_offset if node.end_lineno == node.lineno else None
        return self._places.get(span) or self._places.setdefault(span, self._place(*span))

    def _place(self, line: int, start: int, end: int | None) -> Place:
        text = self.lines[line - 1].rstrip()
        encoded = text.encode()  # the parser counts bytes
        return Place(self.filename, line, text, len(encoded[:start].decode()), len(encoded[:end].decode()))


@lru_cache(maxsize=32)
def _definitions(text: str) -> dict[tuple[str, int], ast.FunctionDef]:
    """A file's functions, by name and first line."""
    try:
        pending: list[ast.AST] = [ast.parse(text)]
    except SyntaxError:
        return {}
    found = {}
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef):
            found[node.name, node.decorator_list[0].lineno if node.decorator_list else node.lineno] = node
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            pending += getattr(node, field, ())
    return found
