"""What logitkit raises and warns."""

from collections.abc import Iterable


class DataError(ValueError):
    """Bad input. The message names the cause and the fix."""


class ConvergenceWarning(UserWarning):
    """A fit stopped short of its optimum."""


def suggestion(name: object, known: Iterable[object]) -> str:
    """Return " Did you mean ...?" for the known name nearest to a misspelt one, or nothing."""
    from difflib import get_close_matches

    by_lower_case = {str(candidate).casefold(): candidate for candidate in known}
    close = get_close_matches(str(name).casefold(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""
