"""Its work has moved to `data.encoding.quantiles`; this goes when nothing imports it."""


def quantiles() -> None: ...
