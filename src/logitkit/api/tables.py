"""The tables that a model gives without its training rows."""

from __future__ import annotations

from collections.abc import Mapping
from inspect import getmembers
from typing import TYPE_CHECKING, Any, NoReturn

from logitkit.api.frames import framed, to_frame
from logitkit.api.questions import Questions
from logitkit.errors import DataError, suggestion
from logitkit.fitting.options import reading_options
from logitkit.model.predictor import Predictor

if TYPE_CHECKING:
    from pandas import DataFrame

    from logitkit.data.encoding.encoder import Encoded
    from logitkit.data.options import ReadOptions
    from logitkit.fitting.training import Training
    from logitkit.inference.result import Result


class Tables(Predictor):
    """A part of `Model`."""

    training: Training | None = None

    @framed
    def coefficients(self, level: float = 0.95, interval: str | None = None) -> Result:
        """Estimates in log odds, with limits at this `level`.

        `interval` is "wald" or "profile". The default is Wald's, but for Firth's method and separated terms.

        >>> fit = lk.fit("low ~ smoke", "examples/data/birthwt.csv")
        >>> fit.coefficients().estimate.round(3).tolist()
        [-1.087, 0.704]
        """
        from logitkit.inference.tables import coefficients

        return coefficients(self, level, interval, self.training)

    @framed
    def odds_ratios(
        self, per: Mapping[str, float] | None = None, level: float = 0.95, interval: str | None = None
    ) -> Result:
        """Each level against its reference, each curve between its quartiles, and each number per unit.

        `per` gives other units, as in `{"age": 10}`. `level` and `interval` are those of `coefficients`. The
        column `contrast` says what a row compares, and `at` where it holds if there is an interaction.

        >>> fit = lk.fit("low ~ spline(age) + smoke", "examples/data/birthwt.csv")
        >>> fit.odds_ratios().contrast.tolist()
        ['', '26 vs 19', '1 vs 0']
        """
        from logitkit.inference.tables import odds_ratios

        return odds_ratios(self, per, level, interval, self.training)

    @framed
    def thresholds(self, level: float = 0.95, interval: str | None = None) -> Result:
        """An ordinal model's thresholds: logit P(Y <= k) = threshold_k - x'b. Arguments as `coefficients`.

        >>> fit = lk.fit("rating ~ temp", "examples/data/wine.csv", kind="ordinal")
        >>> fit.thresholds().term.tolist()
        ['1|2', '2|3', '3|4', '4|5']
        """
        from logitkit.inference.tables import thresholds

        return thresholds(self, level, interval, self.training)

    def predict_interval(self, data: Any, level: float = 0.95, **reading: Any) -> DataFrame:
        """Probabilities for `data`, with limits at `level`: `p_<class>`, `lower_<class>`, `upper_<class>`.

        >>> fit = lk.fit("low ~ smoke", "examples/data/birthwt.csv")
        >>> fit.predict_interval({"smoke": [1]})[["lower_1", "upper_1"]].round(2).values.tolist()
        [[0.3, 0.52]]
        """
        from logitkit.inference.probabilities import probability_intervals

        encoded = self._encode(data, reading_options(reading, self.na))
        table = probability_intervals(self, encoded.design, encoded.offset, level, encoded.offset_variance)
        return to_frame(table, like=data)

    def plain_table(self, name: str, *args: Any, **options: Any) -> Result:
        """What the method of that `name` gives for these arguments, as a dict of arrays with a `note`.

        It does not load pandas.

        >>> table = lk.fit("low ~ smoke", "examples/data/birthwt.csv").plain_table("tests")
        >>> list(table), table.note
        (['term', 'statistic', 'df', 'p'], 'event: low = 1')
        """
        methods = getmembers(type(self), lambda method: hasattr(method, "plain"))
        known = {key: method.plain for key, method in methods}
        if name in known:
            return known[name](self, *args, **options)
        if hasattr(getattr(Questions, name, None), "plain"):
            self._without_rows(name)
        hint = suggestion(name, known) or f" Choose among {[*known]}."
        raise DataError(f"There is no table {name!r}.{hint}")

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            """A question that only a fit can answer gets the reason."""
            if hasattr(getattr(Questions, name, None), "plain"):
                return lambda *_, **__: self._without_rows(name)
            return object.__getattribute__(self, name)

    def _without_rows(self, name: str) -> NoReturn:
        raise DataError(
            f"{name}() needs the training rows, which only the result of lk.fit has: a loaded, pickled "
            "or estimator's model holds none. Fit the model again with lk.fit."
        )

    def _encode(self, data: Any, options: ReadOptions) -> Encoded:
        """New rows, with a warning about those that have no prediction."""
        raise NotImplementedError
