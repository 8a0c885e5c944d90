"""What the pictures draw is what the model says."""

import copy
import io

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy.sparse import csr_array
from scipy.special import expit, logit
from sklearn.metrics import average_precision_score, roc_auc_score
from support import data_path, reference

import logitkit as lk
from logitkit import plot
from logitkit.evaluation import evaluate

BIRTHS = pd.read_csv(data_path("birthwt.csv"))
IRIS = pd.read_csv(data_path("iris.csv"))
PETALS, SPECIES = IRIS[["Petal.Length", "Petal.Width"]], IRIS["Species"]


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def births():
    return lk.fit("low", BIRTHS, features=reference("birthwt")["features"])


@pytest.fixture(scope="module")
def iris():
    return lk.LogisticRegression().fit(PETALS, SPECIES)


@pytest.fixture(scope="module")
def descended():
    model = lk.LogisticRegression(solver="gd", learning_rate=0.1, max_iter=40)
    with pytest.warns(lk.ConvergenceWarning):
        return model.fit(PETALS.to_numpy(), SPECIES == "virginica")


def texts(ax):
    return [text.get_text() for text in ax.figure.findobj(Text)]


def boundaries(ax):
    contours = [each for each in ax.collections if getattr(each, "filled", None) is False]
    return [np.concatenate([path.vertices for path in each.get_paths()]) for each in contours]


def test_sigmoid(ax):
    curve, slope = plot.sigmoid(ax=ax).lines
    z = curve.get_xdata()
    np.testing.assert_allclose(curve.get_ydata(), expit(z))
    np.testing.assert_allclose(slope.get_ydata(), (expit(z + 1e-6) - expit(z - 1e-6)) / 2e-6, rtol=1e-6)


def test_the_areas_under_the_curves_are_the_metrics(births):
    p = births.predict_proba(BIRTHS)[:, 1]
    x, y = plot.roc(births, ax=Figure().add_subplot()).lines[0].get_data()
    assert np.trapezoid(y, x) == pytest.approx(roc_auc_score(BIRTHS.low, p))
    x, y = plot.precision_recall(births, ax=Figure().add_subplot()).lines[0].get_data()
    assert np.diff(x) @ y[1:] == pytest.approx(average_precision_score(BIRTHS.low, p))


def test_a_long_curve_is_thinned_and_keeps_its_shape(ax):
    rng = np.random.default_rng(0)
    p = np.maximum(rng.random(50_000), 0.4)  # with one long tied step
    outcome = rng.random(len(p)) < p
    x, y = plot.roc(evaluate(outcome, p), ax=ax).lines[0].get_data()
    assert len(x) < 500
    assert np.trapezoid(y, x) == pytest.approx(roc_auc_score(outcome, p), abs=1e-4)


@pytest.mark.parametrize("picture", ["roc", "precision_recall", "lift", "calibration", "confusion"])
def test_pictures_of_training_rows_are_marked(picture, births, iris):
    def title(*subject):
        return getattr(plot, picture)(*subject, ax=Figure().add_subplot()).get_title("left")

    for subject in [(births,), (births, BIRTHS), (iris, PETALS, SPECIES)]:
        assert title(*subject).endswith("in-sample")
    assert title(iris, PETALS + 0.05, SPECIES).endswith("given rows")


def test_confusion_counts_stand_in_their_cells(iris, ax):
    cells = {
        text.get_position(): text.get_text() for text in plot.confusion(iris, PETALS, SPECIES, ax=ax).texts
    }
    counts = pd.crosstab(SPECIES, iris.predict(PETALS)).to_numpy()
    assert cells == {(column, row): str(count) for (row, column), count in np.ndenumerate(counts)}


def test_two_models_share_axes_and_legend(births, ax):
    plot.roc(births, ax=ax)
    plot.roc(lk.fit("low ~ age", BIRTHS), ax=ax)
    assert len({handle.get_color() for handle in ax.get_legend().legend_handles}) == 2


def test_the_forest_shows_rs_intervals(births, ax):
    case = reference("birthwt")
    plot.odds_ratios(births, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == case["terms"][1:]
    drawn = np.array(ax.collections[0].get_segments())[:, :, 0].T
    np.testing.assert_allclose(
        drawn, np.exp([case["wald_ci"]["lower"], case["wald_ci"]["upper"]])[:, 1:], 1e-6
    )


def test_of_many_terms_the_strongest_are_shown_whatever_their_units(ax):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(400, 50))).add_prefix("v")
    data["y"] = 2 * data.v7 - 2 * data.v31 > rng.logistic(size=400)
    plot.odds_ratios(lk.fit("y", data.assign(v7=data.v7 * 1e6), penalty=0.05), max_terms=2, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["v7", "v31"]


def test_a_fits_effect_is_its_mean_risk(ax):
    fit = lk.fit("low ~ spline(lwt) + race * age", BIRTHS)
    x, p = plot.effect(fit, "lwt", at={"race": "black"}, level=0.9, label=0, ax=ax).lines[0].get_data()
    by_hand = [fit.predict_proba(BIRTHS.assign(lwt=lwt, race="black"))[:, 0].mean() for lwt in x[::10]]
    np.testing.assert_allclose(p[::10], by_hand)
    expected = fit.risks(at={"lwt": x, "race": "black"}, level=0.9)
    band = 1 - ax.collections[0].get_paths()[0].vertices[:, 1]
    assert [band.min(), band.max()] == pytest.approx([expected.lower.min(), expected.upper.max()])


def test_a_streamed_fit_has_the_same_effect(tmp_path):
    BIRTHS.sample(5000, replace=True, random_state=0).to_csv(tmp_path / "rows.csv", index=False)
    fits = [lk.fit("low ~ lwt + race", tmp_path / "rows.csv", memory_limit=limit) for limit in (None, "20kB")]
    lines = [plot.effect(fit, "lwt", ax=Figure().add_subplot()).lines[0].get_xydata() for fit in fits]
    np.testing.assert_allclose(*lines, rtol=1e-5)


def test_a_model_without_rows_holds_the_others_still(ax):
    model = copy.copy(lk.fit("low ~ spline(lwt) + race * age", BIRTHS))
    x, p = plot.effect(model, "lwt", BIRTHS, at={"race": "black"}, level=0.9, ax=ax).lines[0].get_data()
    rows = pd.DataFrame({"lwt": x, "race": "black", "age": BIRTHS.age.mean()})
    expected = model.predict_interval(rows, level=0.9)
    np.testing.assert_allclose(p, expected.p_1)
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert [band.min(), band.max()] == pytest.approx([expected.lower_1.min(), expected.upper_1.max()])


def test_the_effect_of_levels_needs_no_rows(tmp_path, ax):
    lk.fit("low ~ race", BIRTHS).save(tmp_path / "model.json")
    points = plot.effect(lk.load(tmp_path / "model.json"), "race", ax=ax).lines[0]
    np.testing.assert_allclose(points.get_ydata(), BIRTHS.groupby("race").low.mean())


def test_boundaries_lie_where_two_classes_tie(iris, ax):
    points = np.concatenate(boundaries(plot.decision_regions(iris, PETALS, SPECIES, ax=ax)))
    second, best = np.sort(iris.predict_proba(pd.DataFrame(points, columns=PETALS.columns)))[:, -2:].T
    np.testing.assert_allclose(second, best, atol=1e-9)


def test_a_vertical_boundary_stands_at_the_threshold(ax):
    # The second column tells nothing, and the event's share is 1/4 at 0 and 3/4 at 1.
    data = {"a": [0] * 8 + [1] * 8, "b": [0, 1] * 8, "y": [1, 1] + [0] * 8 + [1] * 6}
    fit = lk.fit("y ~ a + b", data, threshold=0.75)
    (line,) = boundaries(plot.decision_regions(fit, ax=ax))
    np.testing.assert_allclose(line[:, 0], 1)
    assert np.ptp(line[:, 1]) > 1


def test_other_variables_are_held_on_the_plane(ax):
    fit = lk.fit("low ~ age * race + log(lwt) + smoke", BIRTHS)
    (line,) = boundaries(plot.decision_regions(fit, columns=["age", "lwt"], at={"race": "black"}, ax=ax))
    rows = pd.DataFrame({"age": line[:, 0], "lwt": line[:, 1], "race": "black", "smoke": BIRTHS.smoke.mean()})
    np.testing.assert_allclose(fit.predict_proba(rows), 0.5, atol=1e-4)


def test_training_is_shown_epoch_by_epoch(descended, ax):
    history = descended.history_
    np.testing.assert_array_equal(plot.loss_curve(descended, ax=ax).lines[0].get_ydata(), history["loss"])
    lines = boundaries(plot.moving_boundary(descended, PETALS.to_numpy(), ax=Figure().add_subplot()))
    assert len(lines) > 1
    np.testing.assert_allclose(descended.decision_function(lines[-1]), 0, atol=1e-9)
    assert np.abs(descended.decision_function(lines[0])).max() > 0.01


def test_the_surface_is_the_probability(iris, monkeypatch):
    ax, drawn = Figure().add_subplot(projection="3d"), []
    monkeypatch.setattr(ax, "plot_surface", lambda *grid, **_: drawn.extend(each.ravel() for each in grid))
    plot.surface(iris, PETALS, SPECIES, label="versicolor", ax=ax)
    grid = pd.DataFrame(dict(zip(PETALS.columns, drawn, strict=False)))
    np.testing.assert_allclose(drawn[2], iris.predict_proba(grid)[:, 1])


def test_the_path_and_the_chosen_penalty(ax):
    path = lk.regularization_path(PETALS, SPECIES == "virginica", penalties=[0.1, 0.03, 0.01])
    drawn = {tuple(line.get_ydata()) for line in plot.regularization_path(path, ax=ax).lines}
    assert {tuple(column) for column in path.coef[::-1, 0].T} <= drawn
    fit = lk.fit("low ~ age + lwt + smoke + ht", BIRTHS, penalty="cv", rule="1se")
    chosen = plot.cross_validation(fit, ax=Figure().add_subplot()).lines[-1]
    assert chosen.get_xdata() == pytest.approx([fit.method.penalty])


def test_one_class_of_a_path(ax):
    path = lk.regularization_path(PETALS, SPECIES, penalties=[0.1, 0.01])
    line = plot.regularization_path(path, label="setosa", ax=ax).lines[0]
    np.testing.assert_array_equal(line.get_ydata(), path.coef[::-1, 0, 0])


@pytest.mark.parametrize("form", [np.array, csr_array, lambda X: X.to_numpy().tolist()])
def test_a_matrix_gives_its_columns_by_position(form, iris, ax):
    x = plot.effect(iris, "Petal.Width", form(PETALS), ax=ax).lines[0].get_xdata()
    assert x[[0, -1]] == pytest.approx(PETALS["Petal.Width"].quantile([0.01, 0.99]).to_numpy())


def test_names_stay_text_and_global_settings_stay_put():
    rng = np.random.default_rng(2)
    formula, level, label = r"$\oops$", r"$\nope$", r"_$\no{$"  # each is an error as mathtext
    data = pd.DataFrame({formula: rng.normal(size=90), "x": rng.normal(size=90), "g": [level, "b"] * 45})
    data["y"] = rng.choice([label, "two", "three"], 90)
    fit, before = lk.fit("y", data, features=[formula, "x", "g"]), matplotlib.rcParams.copy()
    plt.switch_backend("agg")
    before["backend"] = "agg"
    pictures = [plot.roc, plot.confusion, plot.odds_ratios, plot.decision_regions]
    pictures += [lambda fit: plot.surface(fit, label=label), lambda fit: plot.effect(fit, "g")]
    for picture in pictures:
        ax = picture(fit)
        ax.figure.savefig(io.BytesIO(), format="svg")
        assert any(name in text for name in (label, formula) for text in texts(ax))
        plt.close(ax.figure)
    assert dict(matplotlib.rcParams) == dict(before)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit, estimator: plot.roc(estimator), "Pass X and y"),
        (lambda fit, estimator: plot.roc(BIRTHS), "needs a model"),
        (lambda fit, estimator: plot.roc(fit.evaluate(), BIRTHS), "own rows"),
        (lambda fit, estimator: plot.odds_ratios(lk.LogisticRegression()), "not fitted"),
        (lambda fit, estimator: plot.loss_curve(fit), "solver="),
        (lambda fit, estimator: plot.cross_validation(estimator), "penalty="),
        (lambda fit, estimator: plot.regularization_path(fit), "needs a path"),
        (lambda *_: plot.regularization_path(lk.regularization_path(PETALS, SPECIES, penalties=[1])), "two"),
        (lambda fit, estimator: plot.decision_regions(fit), "columns="),
        (lambda fit, estimator: plot.decision_regions(estimator), "Pass the data"),
        (lambda fit, estimator: plot.decision_regions(estimator, PETALS, SPECIES[1:]), "differ in length"),
        (lambda fit, estimator: plot.surface(estimator, PETALS, ax=Figure().add_subplot()), "3-D axes"),
        (lambda fit, estimator: plot.effect(fit, "Age"), "Did you mean 'age'"),
        (lambda fit, estimator: plot.effect(fit, "age", at={"race": "green"}), "cannot be held"),
        (lambda fit, estimator: plot.effect(fit, "age", label="yes"), "not a class"),
    ],
)
def test_a_wrong_argument_names_the_fix(call, message, births, iris):
    with pytest.raises(lk.DataError, match=message):
        call(births, iris)


def test_forests_on_one_axes_share_rows_by_term(ax):
    small, large = lk.fit("low ~ smoke + ht", BIRTHS), lk.fit("low ~ lwt + smoke", BIRTHS)
    plot.odds_ratios(small, name="Small", ax=ax)
    plot.odds_ratios(large, ax=ax)
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert names == ["smoke", "ht", "lwt"]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["Small", "Model 2"]
    for fit, bars in zip((small, large), ax.collections, strict=True):
        lower = {names[round(y)]: x for (x, y), _ in bars.get_segments()}
        assert lower == pytest.approx(fit.odds_ratios().set_index("term").lower[1:].to_dict())
    ax.clear()
    assert len(plot.odds_ratios(large, ax=ax).get_yticklabels()) == 2


@pytest.mark.parametrize(
    "picture",
    ["roc", "precision_recall", "lift", "calibration", "net_benefit", "odds_ratios", "nomogram"],
)
def test_a_picture_names_the_event(picture, ax):
    assert "low = 0" in texts(getattr(plot, picture)(lk.fit("low ~ lwt", BIRTHS, event=0), ax=ax))


def test_the_decision_curve_and_the_smooth_calibration_are_the_evaluations(births, ax):
    x, y = plot.net_benefit(births, ax=ax).lines[0].get_data()
    np.testing.assert_allclose(y, births.evaluate().net_benefit(thresholds=x)["net_benefit"])
    curve = plot.calibration(births, smooth=True, ax=Figure().add_subplot()).lines[1]
    np.testing.assert_allclose(curve.get_ydata(), births.evaluate().calibration(smooth=True)["observed"])


def scales(ax):
    """What a ruler would read: for each scale of a nomogram, the place of each label."""
    names, read = [label.get_text() for label in ax.get_yticklabels()], {}
    for text in ax.texts:
        if text.get_gid() != "about":
            x, y = text.get_position()
            read.setdefault(names[round(y)].split(", ")[0], {})[text.get_text()] = x
    return read


def probability_by_ruler(read, points, scale):
    totals, risks = ([(x, float(text)) for text, x in read[name].items()] for name in ("Total points", scale))
    place = points * totals[-1][0] / totals[-1][1]
    return expit(np.polyval(np.polyfit([x for x, _ in risks], logit([p for _, p in risks]), 1), place))


def test_a_nomogram_read_with_a_ruler_gives_the_prediction(ax):
    fit = lk.fit("low ~ spline(age) + log(lwt) * smoke + race + ht", BIRTHS)
    read = scales(plot.nomogram(fit, ax=ax))
    for age, lwt, smoke, race, ht in [(20, 100, 1, "black", 0), (30, 200, 0, "white", 1)]:
        row = {"age": age, "lwt": lwt, "smoke": smoke, "race": race, "ht": ht}
        readings = {"age": age, f"lwt (smoke = {smoke})": lwt, "race": race, "ht": ht}
        points = sum(read[name][str(value)] for name, value in readings.items())
        assert probability_by_ruler(read, points, "P(low = 1)") == pytest.approx(fit.predict_one(row)[1])


def test_an_ordinal_nomogram_has_a_scale_for_each_level(ax):
    fit = lk.fit("rating ~ temp + contact", data_path("wine.csv"), kind="ordinal")
    read = scales(plot.nomogram(fit, ax=ax))
    p = list(fit.predict_one({"temp": "warm", "contact": "no"}).values())
    points = read["temp"]["warm"] + read["contact"]["no"]
    assert probability_by_ruler(read, points, "P(rating ≥ 3)") == pytest.approx(sum(p[2:]))


def test_only_pictures_are_listed():
    assert all(getattr(plot, name).__module__.startswith("logitkit.plot.") for name in dir(plot))


def test_bands_show_their_rates_and_an_effect_steps_through_them(ax):
    fit = lk.fit("low ~ bins(lwt, edges=[110, 130])", BIRTHS)
    rates = BIRTHS.low.groupby(np.digitize(BIRTHS.lwt, [110, 130])).mean()
    np.testing.assert_allclose([bar.get_width() for bar in plot.bands(fit, "lwt", ax=ax).patches], rates)
    np.testing.assert_allclose(plot.effect(fit, "lwt", ax=Figure().add_subplot()).lines[0].get_ydata(), rates)
    read = scales(plot.nomogram(fit, ax=Figure().add_subplot()))
    assert probability_by_ruler(read, read["lwt"]["[110, 130)"], "P(low = 1)") == pytest.approx(rates[1])
    with pytest.raises(lk.DataError, match="Did you mean 'lwt'"):
        plot.bands(fit, "Lwt")


def test_a_very_wide_matrix_shows_its_largest_slopes(ax, tmp_path):
    rng = np.random.default_rng(3)
    X = csr_array((np.ones(300), (np.arange(300), rng.choice([5, 15_000, 19_999], 300))), (300, 20_000))
    estimator = lk.LogisticRegression().fit(X, X[:, [15_000]].toarray().ravel())
    plot.odds_ratios(estimator, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x5", "x15000", "x19999"]
    assert ax.get_title("left") == "Odds ratios, 3 of 20,000"
    summary = " ".join(str(estimator.model_).split())
    assert f"x15000 {estimator.coef_[0, 15_000]:.4f}" in summary
    assert "Of its 20,000 columns" in summary
    estimator.model_.report(tmp_path / "report.html")
    assert "It has 19,801 more, with smaller slopes" in (tmp_path / "report.html").read_text("utf-8")


def test_a_multinomial_forest_names_its_reference_class(ax):
    plot.odds_ratios(lk.fit("race ~ age", BIRTHS), ax=ax)
    assert "a class of race against black" in [text.get_text() for text in ax.texts]
