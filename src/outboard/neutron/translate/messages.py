"""What translated code prints. Its numbers are noted on the device, and put into C's formats here."""

import math
import re
from collections.abc import Iterable

MOST_WARNINGS = 100  # lines from a `printf` that C itself would stop calling
MOST = 4096  # lines from one instance
_FIELD = re.compile(r"%([-+ #0]*)(\d*|\*)(\.(?:\d*|\*))?(?:hh|h|ll|l|z|j|t|L)?([diuxXofFeEgGaAcsp%])")


def formatted(text: str, parts: Iterable[int | float | str]) -> str:
    given = iter(parts)

    def field(match: re.Match[str]) -> str:
        if (letter := match[4]) == "%":
            return "%"
        head = "%" + match[1] + re.sub(r"\*", lambda _: f"{next(given, 0):.0f}", match[2] + (match[3] or ""))
        part = next(given, "?")
        if isinstance(part, str) or letter in "sp" or (letter in "diuxXoc" and not math.isfinite(part)):
            return f"{head}s" % part
        return (
            f"{head}{letter}" % (int(part) & 255 if letter == "c" else int(part))
            if letter in "diuxXoc"
            else f"{head}{letter.replace('a', 'g').replace('A', 'G')}" % part
        )

    return _FIELD.sub(field, text)
