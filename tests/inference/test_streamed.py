"""A streamed fit says what the same fit in memory says."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    rng, n = np.random.default_rng(0), 3000
    data = pd.DataFrame({"x": rng.normal(size=n), "group": rng.choice(list("abc"), n)})
    data["rating"] = np.digitize(data.x + rng.logistic(size=n), [-1, 1])
    data = data.assign(y=data.rating == 2, twice=2 * data.x, site=rng.integers(0, 50, n), w=rng.random(n))
    data["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D")
    data["rare"] = 1.0 * (data.y & (data.x > 2.5))
    data["ward"] = data.site % 20
    data.loc[::50, "x"] = np.nan
    folder = tmp_path_factory.mktemp("parts")
    for number, part in data.groupby(data.rating):
        part.to_parquet(folder / f"{number}.parquet", index=False)
    data[data.x.isna()].to_parquet(folder / "incomplete.parquet", index=False)
    return str(folder / "*.parquet")


@pytest.mark.parametrize(
    ("formula", "options", "more"),
    [
        ("y ~ x * group + twice + spline(day)", {"covariance": "hc3"}, "goodness_of_fit"),
        ("y ~ x + rare", {}, "goodness_of_fit"),
        ("rating ~ x + group", {"kind": "ordinal", "cluster": "site"}, "proportional_odds_test"),
        ("rating ~ x + group", {"kind": "multinomial", "sampling_weights": "w"}, "variance_inflation"),
    ],
)
def test_streamed_figures_equal_those_in_memory(files, formula, options, more):
    streamed, whole = lk.fit(formula, files, memory_limit=1000, **options), lk.fit(formula, files, **options)
    assert [finding.code for finding in streamed.findings] == [finding.code for finding in whole.findings]
    for method in ("coefficients", "tests", "margins", more):
        assert_frame_equal(getattr(streamed, method)(), getattr(whole, method)(), rtol=1e-5)
    for needs_rows in (streamed.influence, streamed.validate):
        with pytest.raises(lk.DataError, match="memory_limit"):
            needs_rows()


def test_questions_to_streamed_fits_with_few_clusters(files):
    def ask(**options):
        formulas = ("rating ~ x", "rating ~ spline(x) * group")
        small, large = (lk.fit(f, files, kind="ordinal", cluster="ward", **options) for f in formulas)
        pooled = lk.pool([large, large])
        return lk.compare(small, large), large.contrast("x", by="group"), pooled.risks(at={"x": [0, 1]})

    for streamed, whole in zip(ask(memory_limit=1000), ask(), strict=True):
        assert_frame_equal(streamed, whole, rtol=1e-5)
        assert whole.iloc[-1].notna().all()
