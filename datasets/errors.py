"""The error for mistakes that the user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches

MOST_LISTED = 30


class UserError(ValueError):
    """A wrong name, setting or file. The command line shows its message without a traceback."""


def unknown(what: str, name: str, choices: Iterable[str]) -> UserError:
    """The error for a name that is not among the choices, with the nearest one that is."""
    by_lower_case = {choice.lower(): choice for choice in sorted(choices)}
    if not by_lower_case:
        return UserError(f"Unknown {what} {name!r}: there are none.")
    nearest = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.4)
    hint = f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
    listed = ", ".join(list(by_lower_case.values())[:MOST_LISTED]) + " and more" * (len(by_lower_case) > MOST_LISTED)
    return UserError(f"Unknown {what} {name!r}.{hint} Choose from: {listed}.")
