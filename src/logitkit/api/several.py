"""What takes several fits: `lk.compare` and `lk.pool`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from logitkit.api.fitted import Fit
from logitkit.api.frames import to_frame
from logitkit.api.model import Model
from logitkit.api.questions import Effects
from logitkit.errors import DataError
from logitkit.progress import watched

if TYPE_CHECKING:
    from pandas import DataFrame

    from logitkit.fitting.training import Training


@dataclass(eq=False, repr=False, kw_only=True)
class Pooled(Effects, Model):
    """A model pooled over imputations. Its risks, contrasts and margins average over all their rows."""

    fits: list[Model] = field(default_factory=list)  # one for each imputation

    def refit(self, terms: Sequence[str], intercept: bool | None = None) -> Pooled:
        """The pool of what `Fit.refit` gives for each imputation, with these `terms` and this `intercept`.

        >>> fit = lk.fit("low ~ age + smoke", "examples/data/birthwt.csv")
        >>> lk.pool([fit, fit]).refit(["smoke"]).coefficients().term.tolist()
        ['Intercept', 'smoke']
        """
        return pool(fit.refit(terms, intercept) for fit in self._with_rows())

    def _trainings(self) -> list[Training]:
        return [fit.training.unedited() for fit in self._with_rows()]

    def _with_rows(self) -> list[Fit]:
        fits = [fit for fit in self.fits if isinstance(fit, Fit)]
        if len(fits) < len(self.fits):
            raise DataError("This needs the training rows, and loaded models were pooled. Pool the fits.")
        return fits


@watched()
def compare(*fits: Fit | Iterable[Fit] | Mapping[str, Fit]) -> DataFrame:
    """A row for each of `fits`: parameters, log-likelihood, AIC, BIC, and a test against the one before.

    They may also come as one list, or as one mapping from names. There is a test where one of two neighbours
    nests the other: by likelihood ratio, or Wald's under robust errors. Fits of different rows are refused.

    >>> small, large = (lk.fit(f, "examples/data/birthwt.csv") for f in ("low ~ age", "low ~ spline(age)"))
    >>> lk.compare(small, large)[["n_params", "df"]].values.tolist()
    [[2.0, nan], [4.0, 2.0]]
    """
    from logitkit.inference.comparison import compare

    given = fits[0] if len(fits) == 1 and isinstance(fits[0], Iterable) else fits
    models = _checked("compare", given, Fit)
    names = list(map(str, given if isinstance(given, Mapping) else range(1, len(models) + 1)))
    return to_frame(compare([(fit, fit.training.unedited()) for fit in models], names))


def pool(fits: Iterable[Model]) -> Pooled:
    """One model from the `fits` of several imputations, by Rubin's rules.

    Each estimate has Barnard and Rubin's degrees of freedom. The model predicts, saves and exports itself as
    any other, and has `contrast`, `risks`, `margins`, `tests` and `test`.

    >>> births = pd.read_csv("examples/data/birthwt.csv")
    >>> imputations = [births.assign(lwt=births.lwt.mask(births.index % 9 == 0, fill)) for fill in (110, 130)]
    >>> lk.pool(lk.fit("low ~ lwt", each) for each in imputations).statistics["n_imputations"]
    2
    """
    from logitkit.inference.pooling import pooled_fields

    models = _checked("pool", fits, Model)
    return Pooled(**pooled_fields(models), fits=models)


def _checked(name: str, given: Any, kind: type[Model]) -> list[Any]:
    fits = given.values() if isinstance(given, Mapping) else given
    fits = list(fits) if isinstance(fits, Iterable) else [fits]
    if odd := [type(fit) for fit in fits if not isinstance(fit, kind)]:
        what = "a model that has no training rows" if issubclass(odd[0], Model) else f"a {odd[0].__name__}"
        raise DataError(f"lk.{name} takes the results of lk.fit, not {what}.")
    if len(fits) < 2:
        raise DataError(f"lk.{name} needs two or more fits.")
    return fits
