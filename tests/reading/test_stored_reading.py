"""What training decides about a column holds for every batch, and for every later use of the model."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.findings.FindingWarning")


def saved(fit):
    fit.save("m.json")
    return lk.load("m.json")


def test_the_decimal_mark(rows, write):
    frame = pd.DataFrame({"z": (rows.z * 10_000).astype(int), "y": rows.y, "w": 1000 * (1 + rows.index % 3)})
    typed = frame.assign(**{name: frame[name].map("{:,}".format).str.replace(",", ".") for name in "zw"})
    model = saved(lk.fit("y", write(typed.to_csv(sep=";", index=False)), decimal=",", weights="w"))
    expected = lk.fit("y", frame, weights="w")
    right = expected.predict_one({"z": 80_500})[1]
    assert model.predict_one({"z": "80.500"})[1] == pytest.approx(right)
    assert model.predict_proba(write("z\tother\n80.500\t1\n"))[0, 1] == pytest.approx(right)
    assert model.evaluate(write(typed)).metrics["n"] == frame.w.sum()
    for text, fault in ("z,other\n80.5,1\n", "trained on a decimal comma"), ("z,v\n80.500,1.5\n", "two ways"):
        with pytest.raises(lk.DataError, match=f"{fault}.*--decimal"):
            model.predict_proba(write(text))
        np.testing.assert_allclose(
            model.predict_proba("a.csv", decimal="."), expected.predict_proba({"z": 80.5})
        )


def test_a_file_of_decimal_commas_for_a_model_of_points_gets_advice_that_works(rows, write):
    fit, commas = lk.fit("y", write(rows)), write(rows.to_csv(sep=";", decimal=","), "b.csv")
    with pytest.raises(lk.DataError, match=r"trained on a decimal point.*decimal=','"):
        fit.predict_proba(commas)
    np.testing.assert_allclose(fit.predict_proba(commas, decimal=","), fit.predict_proba(rows))
    np.testing.assert_allclose(lk.fit("y", rows).predict_proba(commas), fit.predict_proba(rows))


def test_numbers_as_levels_keep_their_mark(rows, rng, write):
    frame = rows.assign(dose=rng.choice(["0,5", "1.000", "2"], 300))
    model = saved(lk.fit("y ~ C(dose)", write(frame)))
    expected = rows.y[frame.dose == "1.000"].mean()
    assert model.predict_one({"dose": "1.000"})[1] == pytest.approx(expected)
    assert model.predict_proba(write("dose,k\n1.000,1\n"))[0, 1] == pytest.approx(expected)


@pytest.mark.parametrize(("pattern", "meant"), [("%m/%d/%Y", "2024-02-03"), ("%d/%m/%Y", "2024-03-02")])
def test_the_order_of_dates(pattern, meant, rows, rng, write):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 90, 300), "D")
    model = saved(lk.fit("y ~ day", write(rows.assign(day=days.strftime(pattern)))))
    assert model.predict_one({"day": "02/03/2024"}) == pytest.approx(model.predict_one({"day": meant}))
    with pytest.raises(lk.DataError, match="where the dates of training have"):
        model.predict_one({"day": "13/03/2024" if pattern.startswith("%m") else "03/13/2024"})


@pytest.mark.parametrize("right", [True, False])
@pytest.mark.parametrize("through_text", [True, False])
def test_bands(right, through_text, rows, write):
    edges = [-5, 8, 10, np.inf]
    banded = rows.assign(z=pd.cut(rows.z, edges, right=right))
    model = saved(lk.fit("y ~ z", write(banded) if through_text else banded))
    assert model.encoding.names == [f"z[{band}]" for band in banded.z.cat.categories[1:]]
    expected = banded.groupby("z", observed=True).y.transform("mean")
    for data in rows, banded, write(rows, "raw.csv"):
        np.testing.assert_allclose(model.predict_proba(data)[:, 1], expected, rtol=1e-6)
    assert [model.predict_one({"z": z})[1] for z in rows.z[:40]] == pytest.approx(expected[:40].tolist())
    assert np.isnan(model.predict_proba({"z": [-9, None]})).all()  # as pd.cut leaves them


CELLS = [
    ["1", "2", "3"],
    ["1.250", "2.500", "7"],
    ["1.5", "0.25", "NA"],
    ["1.250,5", "3,75"],
    ["1,250", "2,500"],
    ["true", "false"],
    ["8%", "9.5%", "12%"],
    ["red", "blue", "NA"],
    ["DE", "FR"],
    ["NA"],
    [""],
    ["007", "12"],
    ["01/02/2024", "03/04/2024"],
    ["13/02/2024", "2024-05-06"],
]


@pytest.mark.parametrize("first", range(len(CELLS)))
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_any_two_batches_give_the_model_or_the_error_of_the_whole(first, suffix, rng):
    def outcome(limit):
        try:
            fit = lk.fit("y ~ v", f"part*.{suffix}", memory_limit=limit)
        except lk.DataError:
            return "refused", 0
        (variable,) = fit.encoding.variables or [None]
        return (fit.encoding.names, fit.findings, variable and variable.notation), fit.statistics["loglik"]

    for second in CELLS:
        for part, cells in enumerate([CELLS[first], second]):
            frame = pd.DataFrame(
                {"v": rng.choice(cells, 60 + 40 * part), "y": rng.integers(2, size=60 + 40 * part)}
            )
            getattr(frame, f"to_{suffix}")(f"part{part}.{suffix}", index=False)
        (whole, loglik), (streamed, streamed_loglik) = outcome(None), outcome(1)
        assert streamed == whole, second
        assert streamed_loglik == pytest.approx(loglik)


@pytest.mark.parametrize("limit", [None, 1])
def test_weights_that_are_not_whole_are_sampling_weights(limit, rows, rng, write):
    frame = rows.assign(w=np.r_[rng.integers(5000, 30_000, 299), 7000.5])
    write(frame[:200], "0.csv"), write(frame[200:], "1.csv")
    fit = lk.fit("y ~ x", "?.csv", weights="w", memory_limit=limit)
    expected = sm.GLM(rows.y, sm.add_constant(rows.x), sm.families.Binomial(), var_weights=frame.w)
    np.testing.assert_allclose(fit.coefficients().se, expected.fit(cov_type="HC0").bse, rtol=1e-4)
    assert [finding.code for finding in fit.findings] == ["sampling_weights"]
    assert not lk.fit("y ~ x", frame[:200], weights="w").findings


@pytest.mark.parametrize("limit", [None, 1])
def test_a_proportion_with_weights_is_successes_out_of_trials(limit, rows, rng, write):
    frame = rows.assign(n=rng.integers(1, 9, 300))
    frame["k"] = rng.binomial(frame.n, 1 / (1 + np.exp(-frame.x)))
    fit = lk.fit("p ~ x", write(frame.assign(p=frame.k / frame.n)), weights="n", memory_limit=limit)
    expected = sm.GLM(
        np.c_[frame.k, frame.n - frame.k], sm.add_constant(frame.x), sm.families.Binomial()
    ).fit()
    np.testing.assert_allclose(
        fit.coefficients()[["estimate", "se"]], np.c_[expected.params, expected.bse], 1e-5
    )
    assert "proportion" in [finding.code for finding in fit.findings]
    counted = lk.fit("k ~ x", frame, trials="n")
    assert saved(fit).evaluate("a.csv").metrics["log_loss"] == pytest.approx(
        counted.evaluate().metrics["log_loss"]
    )


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_long_file_is_read_by_the_same_rules(quote, rng, write):
    """Past 4 MiB decimals take a road of their own, and past 20,000 rows some text is judged by a sample."""
    n = 70_000
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.r_[rng.integers(12, size=n - 1), 20], "D")
    frame = pd.DataFrame({"x": rng.normal(size=n), "pay": rng.integers(1000, 9000, n), "day": days})
    frame = frame.assign(g=rng.choice(["north", "south", None], n), y=frame.x + rng.logistic(size=n) > 0)
    cells = zip(frame.x, frame.pay, days.strftime("%d/%m/%Y"), frame.g.fillna("NA"), frame.y, strict=True)
    write("".join(f'{x:.30f},"${pay:,}",{day},{quote}{g}{quote},{y}\n' for x, pay, day, g, y in cells))
    expected = lk.fit("y ~ x + pay + day + g", frame.fillna("NA") if quote else frame)
    for limit in None, 1:
        fit = lk.fit("x4 ~ x0 + x1 + x2 + x3", "a.csv", memory_limit=limit)
        np.testing.assert_allclose(fit.slopes, expected.slopes, rtol=1e-5)


@pytest.mark.parametrize("marks", [(True, False), (1, 0), ("yes", "no")])
@pytest.mark.parametrize("limit", [None, 1])
def test_rows_outside_a_subset_are_not_counted(marks, limit, rows, write, assert_fits):
    inside = rows.index % 3 == 0
    frame = rows.assign(adult=np.where(inside, *marks), z=rows.z.where(inside))
    fit = lk.fit("y", write(frame), subset="adult", memory_limit=limit)
    assert_fits(fit, rows.y[inside], rows.x[inside], rows.z[inside])
    assert (fit.statistics["n_dropped"], saved(fit).evaluate("a.csv").metrics["n"]) == (0, 100)
