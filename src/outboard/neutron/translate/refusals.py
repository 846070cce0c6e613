"""The ways in which a translation ends early."""


class Untranslatable(Exception):
    """Its text goes on from "it", as in "calls `qsort`". `place` is the C's file and line."""

    place = ""


class Carried(Untranslatable):
    """The C keeps something from one ray for the next."""


class Again(Exception):
    """Something was learnt that changes what has been written so far."""


class Unreachable(Exception):
    """No ray goes on from here."""


def unread(complaint: Exception) -> Untranslatable:
    return Untranslatable(f"uses C that pycparser does not read ({complaint})")
