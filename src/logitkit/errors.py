"""What logitkit raises and warns."""

from collections.abc import Iterable


class DataError(ValueError):
    """Bad input. The message names the cause and the fix.

    >>> lk.fit("lo ~ age", "examples/data/birthwt.csv")  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    logitkit.errors.DataError: ...Did you mean 'low'?...
    """


class ConvergenceWarning(UserWarning):
    """A fit stopped short of its optimum.

    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=lk.ConvergenceWarning):  # to make it an error
    ...     fit = lk.fit("low ~ age", "examples/data/birthwt.csv")
    """


def suggestion(name: object, known: Iterable[object]) -> str:
    """Return " Did you mean ...?" for the known name nearest to a misspelt one, or nothing."""
    from difflib import get_close_matches

    by_lower_case = {str(candidate).casefold(): candidate for candidate in known}
    close = get_close_matches(str(name).casefold(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""
