"""`bins` and `woe`."""

from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, xlogy

import logitkit as lk
from logitkit.data.bands import Rule, partition
from logitkit.data.bands.edges import roundest
from logitkit.data.prepare import prepare
from logitkit.data.reading import read_table

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.findings.FindingWarning")


@pytest.fixture(scope="module")
def loans():
    random, n = np.random.default_rng(0), 8000
    age, income = random.integers(18, 80, n), np.exp(random.normal(10.5, 0.6, n))
    debt = np.where(random.random(n) < 0.7, 0, random.exponential(900, n))
    job = random.choice(
        ["clerk", "nurse", "pilot", *(f"rare {i}" for i in range(60))], n, p=[0.4, 0.3, 0.18, *[0.002] * 60]
    )
    months = random.choice([-9, -8, *range(60)], n, p=[0.01, 0.03, *[0.016] * 60])
    unknown = random.random(n) < 0.1
    scores = (
        ((age - 50) / 20) ** 2
        - np.log(income / 36_000)
        + (debt > 0)
        - 0.8 * (job == "pilot")
        + (months == -9)
    )
    bad = (random.random(n) < expit(scores - 2.5 + unknown)).astype(int)
    columns = {
        "age": age,
        "income": np.where(unknown, np.nan, income),
        "debt": debt,
        "job": job,
        "months": months,
    }
    return pd.DataFrame(columns).assign(bad=bad, copies=random.integers(1, 4, n))


def bands(terms, rows, **options):
    found = [factor.bands for factor in lk.fit(f"bad ~ {terms}", rows, **options).encoding.banded]
    return found[0] if len(found) == 1 else found


def test_each_band_predicts_its_own_rate_and_counts_its_rows(loans):
    fit = lk.fit("bad ~ bins(income)", loans)
    found = fit.encoding.banded[0].bands
    band = pd.cut(loans.income, [-np.inf, *found.edges, np.inf], right=False).cat.codes.replace(-1, 99)
    by_band = loans.bad.groupby(band)
    assert fit.statistics["n_rows"] == len(loans) and found.names[-1] == "missing"
    assert (found.counts, found.events) == (tuple(by_band.size()), tuple(by_band.sum()))
    np.testing.assert_allclose(fit.predict_proba(loans)[:, 1], by_band.transform("mean"), 1e-6)
    good, bad = (by_band.size() - by_band.sum()) / (1 - loans.bad).sum(), by_band.sum() / loans.bad.sum()
    np.testing.assert_allclose([found.woe, found.iv], [np.log(good / bad), (good - bad) * np.log(good / bad)])


def test_many_rows_fall_in_the_same_bands_as_few(loans):
    few, many = (
        lk.fit("bad ~ bins(income, edges=[2e4, 5e4]) + woe(age, edges=[30, 60])", pd.concat([loans] * n))
        for n in (1, 5)
    )
    np.testing.assert_allclose(many.coefficients().estimate, few.coefficients().estimate, 1e-6)


def test_a_weight_of_evidence_alone_has_the_slope_minus_one(loans):
    odds = loans.bad.mean() / (1 - loans.bad.mean())
    np.testing.assert_allclose(
        lk.fit("bad ~ woe(job)", loans).coefficients().estimate, [np.log(odds), -1], 1e-6
    )


@pytest.mark.parametrize("share", [0.01, 0.05, 0.2])
def test_bands_hold_the_least_share_and_have_round_edges(share, loans):
    for found in bands(
        " + ".join(f"woe({x}, min_share={share})" for x in ("age", "income", "debt", "job")), loans
    ):
        assert min(found.counts[: found.n_ordered]) >= share * len(loans)
        assert all(float(f"{edge:.3g}") == edge for edge in found.edges)


def test_monotonic_bands(loans):
    def steps(term):
        found = bands(term, loans)
        return set(np.sign(np.diff(np.divide(found.events, found.counts)[: found.n_ordered])))

    assert steps("bins(age)") == {-1, 1}  # the risk is least at 50
    assert steps('bins(age, monotonic="increasing")') == steps("woe(debt, monotonic=True)") == {1}
    assert steps('bins(age, monotonic="decreasing")') == steps("bins(income, monotonic=True)") == {-1}


def test_no_monotonic_bands_against_the_data_leaves_the_term_out(loans):
    fit = lk.fit('bad ~ age + bins(debt > 0, monotonic="decreasing")', loans)
    assert fit.coefficients().term.tolist()[1:] == ["age"]
    assert "no two bands" in fit.findings[0].message


def test_a_common_value_gets_a_band_to_itself(loans):
    assert bands("bins(debt)", loans).counts[0] == (loans.debt == 0).sum()


def test_a_dot_bands_every_usable_column_that_is_not_named(loans):
    rows = loans.assign(loan_id=range(len(loans)))
    fit = lk.fit(
        "bad ~ woe(.) - months + log(age) + bins(debt, max_bands=2) + woe(job)", rows, weights="copies"
    )
    assert [term.label for term in fit.encoding.terms] == [
        "woe(income)",
        "woe(job)",
        "log(age)",
        "bins(debt)",
    ]


def test_the_number_of_bands_can_be_capped(loans):
    assert [len(bands(f"bins(age, max_bands={most})", loans).counts) for most in (2, 3, 5)] == [2, 3, 5]


def test_special_codes_are_bands_however_rare(loans):
    fit = lk.fit("bad ~ bins(months, special=[-9, -8, -7], monotonic=True)", loans)
    found = fit.encoding.banded[0].bands
    assert found.names[-2:] == ["special -9", "special -8"] and found.counts[-2] == (loans.months == -9).sum()
    with pytest.warns(match=r"unseen in training \(-7, '\(missing\)'\)"):
        p = fit.predict_proba({"months": [-9, -7, None]})[:, 1]
    assert p[0] == pytest.approx(loans.bad[loans.months == -9].mean()) and p[1] == p[2]


def test_given_edges_are_kept_but_for_empty_bands(loans):
    found = bands("bins(age, edges=[10, 19, 40.5, 200])", loans)
    assert found.names == ["(-inf, 19)", "[19, 40.5)", "[40.5, inf)"]
    assert found.counts[0] == (loans.age == 18).sum()


def test_dates_are_cut_at_the_starts_of_months(loans):
    rows = loans.assign(opened=pd.Timestamp("2001-02-03") + pd.to_timedelta(loans.age * 100, "D"))
    assert set(pd.to_datetime(bands("bins(opened)", rows).edges, unit="D").day) == {1}
    assert bands('bins(opened, edges=["2015-06-01"])', rows).names[1] == "[2015-06-01, inf)"


def test_rare_levels_that_differ_by_chance_stay_together(loans):
    groups = bands("bins(job)", loans.assign(job=loans.job.mask(loans.index < 50))).groups
    assert ("pilot",) in groups and len(groups) <= 4
    assert sum(any(level.startswith("rare") for level in group) for group in groups) == 1


def test_rare_levels_that_truly_differ_are_sorted_apart():
    random = np.random.default_rng(0)
    town = random.integers(0, 100, 20_000)
    rows = {"town": [f"t{i}" for i in town], "bad": random.random(20_000) < np.where(town % 2, 0.6, 0.1)}
    assert all(len({int(name[1:]) % 2 for name in group}) == 1 for group in bands("woe(town)", rows).groups)


def test_a_band_of_one_class_has_a_finite_weight(loans):
    found = bands("woe(income)", loans.assign(bad=loans.bad.where(loans.income.notna(), 0)))
    assert found.events[-1] == 0 and found.woe[:-1].max() < found.woe[-1] < 10


def test_weights_trials_and_the_scale_of_sampling_weights(loans):
    terms = "woe(age) + bins(income) + woe(job) + woe(debt)"
    assert bands(terms, loans, weights="copies") == bands(terms, loans.loc[loans.index.repeat(loans.copies)])
    counted = loans.groupby("age").bad.agg(bad="sum", n="size").reset_index()
    assert bands("woe(age)", counted, trials="n") == bands("woe(age)", loans)
    small, large = (
        bands(terms, loans.assign(w=loans.copies * size), sampling_weights="w") for size in (1e-3, 1e3)
    )
    assert [(b.edges, b.groups) for b in small] == [(b.edges, b.groups) for b in large]


def test_imputation_leaves_bands_their_missing_values(loans):
    assert bands("bins(income) + income", loans, missing="impute") == bands(
        "bins(income)", loans, missing="error"
    )


def test_a_stream_finds_the_same_bands(loans, tmp_path):
    for number, part in enumerate(np.array_split(loans.sort_values("income").index, 4)):
        loans.loc[part].to_parquet(tmp_path / f"{number}.parquet")
    terms = "woe(age) + bins(income) + woe(job) + woe(debt) + bins(months, special=[-9])"
    options = {"weights": "copies"}
    assert bands(terms, tmp_path / "*.parquet", memory_limit=1, **options) == bands(terms, loans, **options)


def test_held_out_rows_teach_the_bands_nothing(loans):
    assert sum(bands("woe(age)", loans, test_size=0.25).counts) == 6000
    formula, drawn = "bad ~ bins(income) + woe(job) + woe(debt) + age", loans.copies.to_numpy() - 1
    again = prepare(formula, read_table(loans)).relearnt(drawn * 1.0)
    afresh = prepare(formula, read_table(loans.loc[loans.index.repeat(drawn)])).encoding
    assert again.encoding.banded == afresh.banded
    np.testing.assert_allclose(again.encoding.means, afresh.means)
    np.testing.assert_allclose(
        again.block.design.to_dense(), afresh.encode(read_table(loans)).design.to_dense()
    )


@pytest.mark.parametrize("memory_limit", [None, 1])
def test_cross_validation_is_not_flattered_by_bands_of_noise(memory_limit, tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(300, 25))).add_prefix("x").assign(bad=np.arange(300) % 2)
    rows.to_csv(tmp_path / "noise.csv", index=False)
    fit = lk.fit("bad ~ woe(.)", tmp_path / "noise.csv", penalty="cv", folds=3, memory_limit=memory_limit)
    # Bands that had seen all rows would seem to predict well, and get almost no penalty.
    assert fit.evaluate().metrics["log_loss"] > 0.62
    assert lk.fit("bad ~ woe(.)", rows, penalty=0.01).evaluate().metrics["log_loss"] < 0.55


def test_the_bootstrap_is_not_flattered_by_bands_of_noise():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(300, 6))).add_prefix("x").assign(bad=np.arange(300) % 2)
    auc = lk.fit("bad ~ woe(.)", rows).validate(resamples=20).set_index("metric").loc["auc"]
    assert auc.apparent > 0.62 and auc.optimism > 0.08


@pytest.mark.parametrize("seed", range(12))
def test_the_partition_is_the_best_of_all(seed):
    random = np.random.default_rng(seed)
    counts = random.integers(20, 200, 9).astype(float)
    events, extra = random.binomial(counts.astype(int), random.uniform(0, 0.6, 9)) * 1.0, random.random(8)
    rule = Rule(monotonic=seed % 3 > 0, direction=[0, 0, 1][seed % 3])

    def worth(cuts):
        size, hits = (np.add.reduceat(each, [0, *cuts]) for each in (counts, events))
        ways = np.sign(np.diff(hits / size))
        turns = sum(a != b for a, b in pairwise(ways))
        if size.min() < 100 or not hits.all() or (rule.monotonic and turns) or -rule.direction in ways:
            return -np.inf
        fit = xlogy(hits, hits / size).sum() + xlogy(size - hits, 1 - hits / size).sum()
        return fit - sum(partition._CUT_COST + extra[cut - 1] for cut in cuts) - turns * partition._TURN_COST

    every = [cuts for n in range(1, 9) for cuts in combinations(range(1, 9), n)]
    best = max(every, key=worth)
    assert partition.partition(counts, events, 100, rule, extra) == (
        list(best) if worth(best) > -np.inf else []
    )


@pytest.mark.parametrize(
    ("low", "high", "edge"),
    [
        (0, 1, 1),
        (-3, 2, 0),
        (12, 24, 20),
        (41_250, 46_800, 45_000),
        (0.2612, 0.274, 0.27),
        (1e9 + 3, 1e9 + 12, 1e9 + 10),
    ],
)
def test_the_roundest_edge(low, high, edge):
    assert roundest(low, high)[0] == edge


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("job ~ woe(age)", "two classes"),
        ("bad ~ bins(job, edges=[1])", "holds levels"),
        ("bad ~ bins(age, 5)", "max_bands"),
        ("bad ~ bins(age, min_share=5)", "share"),
        ("bad ~ bins(age, monotonic='up')", "increasing"),
        ("bad ~ bins(age, edges=[30], monotonic=True)", "kept as they are"),
        ("bad ~ bins(age, special='x')", "must be numbers"),
        ("bad ~ woe(age, bins=3)", r"It takes woe\(x, edges, monotonic"),
    ],
)
def test_refusals(formula, message, loans):
    with pytest.raises(lk.DataError, match=message):
        lk.fit(formula, loans.assign(job=loans.job.str[:4]))
