"""The C and C++ compiler of the extra `compiler`: Clang, as the ziglang wheel holds it."""

from importlib.util import find_spec
from pathlib import Path

INSTALL = "`pip install 'outboard[compiler]'`"
# Unlike Clang, zig adds debugging data, and stops unoptimised C at undefined behaviour that McStas's builds survive.
_AS_CLANG = ("-g0", "-fno-sanitize=undefined")


def command() -> list[str]:
    """Empty without the wheel. Kernels need no C++ library, so `cc` serves them too, and none is built."""
    wheel = find_spec("ziglang")
    return [str(Path(wheel.origin).with_name("zig")), "cc", *_AS_CLANG] if wheel and wheel.origin else []


def keeping_to(folder: Path) -> dict[str, str]:
    """The environment of one build. Without it, zig keeps a copy of every object for good."""
    return {"ZIG_LOCAL_CACHE_DIR": str(folder / "zig")}
