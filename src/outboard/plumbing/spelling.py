"""What a misspelt name may have meant."""

from collections.abc import Iterable


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence, led by a blank, that offers the known name nearest to `name`; empty if none is near."""
    import difflib  # only an error needs it

    by_lower = {candidate.lower(): candidate for candidate in known}
    near = difflib.get_close_matches(name.lower(), by_lower, 1)
    return f" Did you mean `{by_lower[near[0]]}`?" if near else ""
