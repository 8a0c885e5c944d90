"""The tables that go back to the training rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from logitkit.api.frames import framed
from logitkit.model.predictor import Predictor

if TYPE_CHECKING:
    from logitkit.fitting.training import Training
    from logitkit.inference.result import Result


class Effects(Predictor):
    """What both a fit and a pool of fits can answer."""

    @framed
    def contrast(
        self,
        variable: str,
        between: Sequence[Any] | None = None,
        *,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        scale: Literal["odds", "difference", "ratio"] = "odds",
        level: float = 0.95,
    ) -> Result:
        """Every training row with `variable` at `between[1]`, against every row with it at `between[0]`.

        between: by default each level against the reference, 1 against 0, or the upper against the lower
            quartile. More than two values are each compared with the first.
        by: variables within whose values the rows are averaged.
        at: `{variable: value or values}`, given to every row.
        scale: "odds" is the exponential of the mean change in log odds, "difference" the change in mean
            risk, and "ratio" the ratio of mean risks.
        level: of the limits.

        >>> fit = lk.fit("low ~ age + smoke * ui", "examples/data/birthwt.csv")
        >>> fit.contrast("smoke", by="ui").estimate.round(2).tolist()
        [2.18, 1.13]
        """
        from logitkit.inference.risks import contrast

        return contrast(self, self._trainings(), variable, between, by, at, scale, level)

    @framed
    def risks(
        self, at: Mapping[str, Any] | None = None, by: str | Sequence[str] | None = None, level: float = 0.95
    ) -> Result:
        """The mean probability of the training rows, had they each combination of the values in `at`.

        `by` names variables within whose values the rows are averaged. `level` is that of the limits.

        >>> fit = lk.fit("low ~ age + smoke", "examples/data/birthwt.csv")
        >>> fit.risks(at={"smoke": [0, 1]}).estimate.round(2).tolist()
        [0.25, 0.4]
        """
        from logitkit.inference.risks import risks

        return risks(self, self._trainings(), at, by, level)

    @framed
    def margins(self, level: float = 0.95) -> Result:
        """Each variable's average marginal effect on the probability, with limits at this `level`.

        It is the slope by a number, the change from 0 to 1, or the change from the reference to a level.

        >>> fit = lk.fit("low ~ age + smoke", "examples/data/birthwt.csv")
        >>> fit.margins().contrast.tolist()
        ['per unit', '1 vs 0']
        """
        from logitkit.inference.margins import margins

        return margins(self, self._trainings(), level)

    @framed
    def tests(self) -> Result:
        """A test of each variable, each curve's bend and each interaction, with all terms that contain it.

        It is by likelihood ratio, or Wald's where the errors are robust, by design or pooled.

        >>> lk.fit("low ~ spline(age) + smoke", "examples/data/birthwt.csv").tests().term.tolist()
        ['age', 'age (nonlinear)', 'smoke']
        """
        from logitkit.inference.hypotheses import tests

        return tests(self, self._refittable())

    @framed
    def test(self, terms: str | Sequence[str]) -> Result:
        """One row of `tests`, for dropping these `terms` together: variables, terms or coefficients.

        >>> fit = lk.fit("low ~ age + race + smoke", "examples/data/birthwt.csv")
        >>> fit.test(["race", "smoke"]).df.tolist()
        [3]
        """
        from logitkit.inference.hypotheses import test

        return test(self, self._refittable(), terms)

    def _trainings(self) -> list[Training]:
        """The rows to average over."""
        raise NotImplementedError

    def _refittable(self) -> Training | None:
        """The rows whose likelihood the estimates maximise, if there are such."""
        return None


class Questions(Effects):
    """A part of `Fit`."""

    training: Training

    @framed
    def validate(self, resamples: int = 200, seed: int | None = None) -> Result:
        """AUC, Brier score and calibration slope, less their optimism in so many bootstrap `resamples`.

        `seed` is by default that of the fit.

        >>> lk.fit("low ~ age + smoke", "examples/data/birthwt.csv").validate(20).metric.tolist()
        ['auc', 'brier', 'calibration_slope']
        """
        from logitkit.inference.validation import validate

        seed = self.training.options.seed if seed is None else seed
        return validate(self, self._refittable(), resamples, seed)

    @framed
    def influence(self) -> Result:
        """Each row's leverage and Cook's distance.

        >>> table = lk.fit("low ~ age + smoke", "examples/data/birthwt.csv").influence()
        >>> round(float(table.leverage.sum()), 6)
        3.0
        """
        from logitkit.inference.diagnostics import influence

        return influence(self, self._refittable())

    @framed
    def goodness_of_fit(self, groups: int = 10) -> Result:
        """The Hosmer-Lemeshow test on so many `groups` of risk, Pearson's statistic and the deviance.

        >>> lk.fit("low ~ age + smoke", "examples/data/birthwt.csv").goodness_of_fit().term.tolist()
        ['Hosmer-Lemeshow', 'Pearson', 'deviance']
        """
        from logitkit.inference.diagnostics import goodness_of_fit

        return goodness_of_fit(self, self._refittable(), groups)

    @framed
    def variance_inflation(self) -> Result:
        """How much each term's variance owes to the other terms.

        >>> lk.fit("low ~ age + lwt", "examples/data/birthwt.csv").variance_inflation().vif.round(2).tolist()
        [1.02, 1.02]
        """
        from logitkit.inference.diagnostics import variance_inflation

        return variance_inflation(self, self._refittable())

    @framed
    def proportional_odds_test(self) -> Result:
        """Brant's test that an ordinal model's slopes hold at every threshold.

        >>> births = pd.read_csv("examples/data/birthwt.csv").query("ptl < 3")
        >>> fit = lk.fit("ptl ~ lwt", births, kind="ordinal")
        >>> fit.proportional_odds_test().term.tolist()
        ['omnibus', 'lwt']
        """
        from logitkit.inference.brant import proportional_odds_test

        return proportional_odds_test(self, self._refittable())

    def _trainings(self) -> list[Training]:
        return [self._refittable()]

    def _refittable(self) -> Training:
        return self.training.unedited()
