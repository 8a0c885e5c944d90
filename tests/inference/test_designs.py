"""Errors for surveys and for few clusters, against R and against their definitions."""

import runpy

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from support import ROOT, assert_agrees_with_r, study

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")

DESIGN = {"strata": "region", "cluster": "unit", "sampling_weights": "w"}


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(1), 900
    data = pd.DataFrame(
        {"x": rng.normal(size=n), "g": rng.choice(list("abc"), n), "w": rng.uniform(50, 400, n)}
    )
    data = data.assign(region=rng.choice(list("NESWC"), n), unit=rng.integers(1, 5, n))
    latent = data.x + data.unit / 3 + rng.logistic(size=n)
    data = data.assign(
        y=1 * (latent > 1),
        grade=np.digitize(latent, [0, 1.5]),
        site=data.region + (data.unit % 2).astype(str),
    )
    # The subpopulation misses one unit, and missing values cost another.
    data["inside"] = (rng.random(n) < 0.7) & ~((data.region == "N") & (data.unit == 1))
    return data.assign(gappy=data.x.mask((data.region == "S") & (data.unit == 2)))


def linearised(fit, data, by_parameters, formula, options):
    """The covariance from each unit's total of the weighted scores, over the whole design."""
    used = data.dropna(subset=["gappy"] if "gappy" in formula else [])
    used = used[used.inside] if "subset" in options else used
    target = used[fit.roles.target].to_numpy()
    _, scores = by_parameters(
        fit, lambda: np.log(fit.predict_proba(used)[np.arange(len(used)), target]) * used.w
    )
    counted = used.assign(w=(used.w * 1e6).round())
    kept = {key: value for key, value in options.items() if key == "kind"}
    bread = lk.fit(formula, counted, weights="w", **kept).covariance * 1e6
    scores = pd.DataFrame(scores, used.index).reindex(data.index, fill_value=0.0)
    meat = 0
    for _, stratum in (
        scores.groupby([data.region, data.unit if options["cluster"] else data.index]).sum().groupby(level=0)
    ):
        meat += (
            len(stratum) * stratum.cov().to_numpy() if len(stratum) > 1 else (stratum.T @ stratum).to_numpy()
        )
    return bread @ meat @ bread


@pytest.mark.parametrize("name", ["survey_nhanes", "survey_nhanes_women"])
def test_agrees_with_svyglm(name):
    case = study(name)
    fit = lk.fit(case["formula"], case["data"], **case["options"])
    assert_agrees_with_r(fit, case["checks"])
    assert [fit.statistics[key] for key in ("n_clusters", "n_strata", "df_design")] == [31, 15, 16]
    assert "t on 16 df" in str(fit)


@pytest.mark.parametrize(
    ("formula", "options", "df"),
    [
        ("y ~ gappy + g", {"subset": "inside"}, 13),
        ("grade ~ x + g", {"kind": "multinomial", "subset": "inside"}, 14),
        ("grade ~ gappy + g", {"kind": "ordinal"}, 14),
        ("grade ~ x + g", {"kind": "ordinal", "cluster": None, "subset": "inside"}, None),
        ("y ~ x + g", {"cluster": None}, 895),
    ],
)
def test_errors_keep_the_whole_design(data, by_parameters, tmp_path, formula, options, df):
    options, df = DESIGN | options, df or data.inside.sum() - 5
    fit = lk.fit(formula, data, **options)
    assert_allclose(
        fit.covariance, linearised(fit, data, by_parameters, formula, options), rtol=1e-4, atol=1e-8
    )
    table = fit.coefficients()
    assert_allclose(table.p, 2 * stats.t.sf(table.z.abs(), df))

    own = table.term.str.startswith("g[").to_numpy()
    places = np.flatnonzero(np.isin(np.r_[fit.intercepts, fit.slopes.ravel()], table.estimate[own]))
    f = (
        table.estimate[own]
        @ np.linalg.solve(fit.covariance[np.ix_(places, places)], table.estimate[own])
        / own.sum()
    )
    assert_allclose(
        fit.test("g")[["statistic", "df_denominator", "p"]], [[f, df, stats.f.sf(f, own.sum(), df)]]
    )

    for number, part in data.groupby(np.arange(len(data)) // 350):
        part.to_csv(tmp_path / f"{number}.csv", index=False)
    streamed = lk.fit(formula, str(tmp_path / "*.csv"), memory_limit=1000, **options)
    assert_frame_equal(
        streamed.contrast("g", by="region", scale="ratio"),
        fit.contrast("g", by="region", scale="ratio"),
        rtol=1e-5,
    )
    streamed.save(tmp_path / "model.json")
    assert_frame_equal(lk.load(tmp_path / "model.json").coefficients(), table, rtol=1e-5)


def test_a_dask_frame_has_the_same_design(data):
    parts = pytest.importorskip("dask.dataframe").from_pandas(data, npartitions=3)
    streamed, whole = (
        lk.fit("y ~ spline(x, 3) + g", rows, subset="inside", **DESIGN) for rows in (parts, data)
    )
    for ask in ("odds_ratios", "margins", "tests"):
        assert_frame_equal(getattr(streamed, ask)(), getattr(whole, ask)(), rtol=1e-5)


def test_a_lone_unit_is_compared_with_the_grand_mean(data, by_parameters):
    lone = data.assign(unit=data.unit.mask(data.region == "W", 1))
    fit = lk.fit("y ~ x", lone, **DESIGN)
    assert_allclose(fit.covariance, linearised(fit, lone, by_parameters, "y ~ x", DESIGN), rtol=1e-4)
    assert [f.code for f in fit.findings if "stratum W" in f.message] == ["lone_unit"]
    assert 0 < fit.validate(20).optimism.abs().max() < 0.1


def test_few_clusters_get_the_jackknife_and_t(data):
    fit = lk.fit("y ~ x + w", data, cluster="site")
    X, p = sm.add_constant(data[["x", "w"]]).to_numpy(), fit.predict_proba(data)[:, 1]
    root = X * np.sqrt(p * (1 - p))[:, None]
    bread, changes = np.linalg.inv(root.T @ root), []
    for rows in data.groupby("site").indices.values():  # Bell and McCaffrey's form, by the hat matrix
        pearson = ((data.y - p) / np.sqrt(p * (1 - p))).to_numpy()[rows]
        changes.append(
            bread
            @ root[rows].T
            @ np.linalg.solve(np.eye(len(rows)) - root[rows] @ bread @ root[rows].T, pearson)
        )
    assert_allclose(fit.covariance, np.transpose(changes) @ changes, rtol=1e-6)
    table = fit.coefficients()
    assert_allclose(table.upper, table.estimate + stats.t.ppf(0.975, 9) * table.se)
    assert "CR3 errors, t on 9 df" in table.attrs["note"]
    assert table.columns.name == "y = 1; cluster-robust"


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("grade ~ x + w", {"kind": "multinomial"}),
        ("grade ~ x + w", {"kind": "ordinal", "nonparallel": ["x"]}),
        ("y ~ x + w - 1", {}),
        ("y ~ x + w", {"matched": "set"}),
    ],
)
def test_the_jackknife_follows_leaving_each_cluster_out(data, formula, options):
    data = data.assign(set=data.site + (data.index // 60).astype(str))
    fit = lk.fit(formula, data, cluster="site", **options)
    others = [
        lk.fit(formula, data[data.site != site], **options).coefficients().estimate for site in set(data.site)
    ]
    table = fit.coefficients()
    assert_allclose(table.se, np.linalg.norm(np.array(others) - table.estimate.to_numpy(), axis=0), rtol=0.05)


def test_a_coefficient_of_one_cluster_is_named_and_gets_no_tiny_error(data):
    treated = data.assign(treated=1 * (data.site == "N0"))
    fit = lk.fit("y ~ x + treated", treated, cluster="site")
    assert [f.columns for f in fit.findings if f.code == "one_cluster"] == [["treated"]]
    assert fit.coefficients().se[2] > 0.9 * lk.fit("y ~ x + treated", treated).coefficients().se[2]


@pytest.mark.parametrize("n_clusters", [4, 10, 30])
def test_noise_is_seldom_significant_with_few_uneven_clusters(n_clusters):
    rejections = runpy.run_path(ROOT / "benchmarks" / "questions_clusters.py")["rejections"]
    assert rejections(n_clusters, 150).max() < 0.08


def test_only_the_clusters_within_a_subset_count_as_many_or_few(data):
    data = data.assign(site=np.arange(len(data)) % 90, first=np.arange(len(data)) % 90 < 5)
    within = lk.fit("y ~ x", data, cluster="site", subset="first")
    assert within.degrees.df == 4
    assert_allclose(within.covariance, lk.fit("y ~ x", data[data["first"]], cluster="site").covariance)


@pytest.mark.parametrize(
    "options", [{"covariance": "hc0"}, {"covariance": "hc3"}, DESIGN, {"firth": True, **DESIGN}]
)
def test_a_sandwich_keeps_its_digits_where_two_columns_are_close(data, options):
    noise = np.random.default_rng(0).normal(size=len(data))
    frames = [data.assign(near=data.x + gap * noise) for gap in (1.0, 3e-5)]  # they span the same
    far, close = (lk.fit("y ~ x + near", frame, **options) for frame in frames)
    assert close.statistics["model_statistic"] == pytest.approx(far.statistics["model_statistic"], rel=1e-4)
    assert_allclose(close.predict_interval(frames[1]), far.predict_interval(frames[0]), rtol=1e-4)
