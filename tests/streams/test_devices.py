"""Arrays of other libraries are fitted where they are. No test here has a GPU."""

import array_api_strict as strict
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression as Reference

import logitkit as lk
from logitkit.engine.arrays import to_host
from logitkit.engine.designs import dense


@pytest.fixture(autouse=True)
def _as_if_on_a_gpu(monkeypatch):
    monkeypatch.setattr("logitkit.estimators.features._is_on_cpu", lambda array: False, raising=False)


@pytest.fixture(params=["strict", "strict on another device", "torch"])
def put(request):
    if request.param == "torch":
        return pytest.importorskip("torch", reason="PyTorch is not installed").asarray
    device = strict.Device("device1") if "another" in request.param else None
    return lambda values: strict.asarray(values, device=device)


def problem(n_rows, n_columns, n_classes, dtype=np.float64):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_columns))
    latent = X @ random.normal(size=n_columns) / n_columns**0.5 + random.logistic(size=n_rows)
    y = np.digitize(latent, np.linspace(-1, 1, n_classes - 1)) * 2 + 1
    return (X * random.uniform(2, 30, n_columns) + 50).astype(dtype), y, random.random(n_rows)


@pytest.mark.parametrize("C", [0.1, np.inf])
@pytest.mark.parametrize(("shape", "method"), [((400, 4), "Newton"), ((20_000, 24), "quasi-Newton")])
@pytest.mark.parametrize(
    ("estimator", "n_classes"),
    [(lk.LogisticRegression, 2), (lk.LogisticRegression, 3), (lk.OrdinalRegression, 4)],
)
def test_same_fit_as_on_the_host(put, estimator, n_classes, shape, method, C):
    X, y, weights = problem(*shape, n_classes, np.float32 if C < 1 else np.float64)
    found = estimator(C=C).fit(put(X), put(y), put(weights))
    expected = estimator(C=C).fit(X, y, weights)
    assert found.model_.method.solver.startswith(method)
    assert found.model_.statistics["loglik"] == pytest.approx(expected.model_.statistics["loglik"], rel=1e-7)
    new = put(X[:200])
    for name in "predict_proba", "predict_log_proba", "decision_function":
        result = getattr(found, name)(new)
        assert type(result) is type(new)
        assert result.device == new.device
        np.testing.assert_allclose(to_host(result), getattr(expected, name)(X[:200]), atol=2e-3)
    assert found.predict(new).device == new.device
    assert np.array_equal(to_host(found.predict(new)), found.predict(X[:200]))
    assert found.score(new, put(y[:200])) == found.score(X[:200], y[:200])


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.uint8])
def test_against_scikit_learn_with_host_labels(put, dtype):
    X, y, _ = problem(300, 3, 3, dtype)
    names = np.array(list("abcdef"))[y]
    found = lk.LogisticRegression(class_weight="balanced").fit(put(X), names)
    expected = Reference(class_weight="balanced", solver="newton-cholesky", tol=1e-12).fit(X, names)
    np.testing.assert_allclose(found.coef_, expected.coef_, atol=1e-7)
    assert np.array_equal(found.predict(put(X)), expected.predict(X))


@pytest.mark.parametrize(("shape", "n_classes"), [((30_000, 40), 2), ((3000, 60), 12), ((60, 300), 3)])
def test_the_rows_never_come_to_the_host(shape, n_classes, monkeypatch):
    X, y, _ = problem(*shape, n_classes)
    fetched, export = [], type(strict.asarray(0)).__dlpack__

    def counted(array, **options):
        fetched.append(array.shape)
        return export(array, **options)

    monkeypatch.setattr(type(strict.asarray(0)), "__dlpack__", counted)
    on_device = [strict.asarray(each, device=strict.Device("device1")) for each in (X, y)]
    model = lk.LogisticRegression().fit(*on_device)
    model.predict_proba(on_device[0])
    assert fetched
    # Sums have a row for each class or column. Only a preview of 31 rows of X itself may be fetched.
    allowed = {shape[1], n_classes}
    assert all(each[0] <= 31 or each[0] in allowed for each in fetched if each[1:] == shape[1:])


def test_a_gpu_holds_few_scores_multiplies_in_float32_and_keeps_its_rows(monkeypatch):
    n_rows, n_classes = 12_000, 60
    X, y, _ = problem(n_rows, 8, n_classes, np.float32)
    expected = lk.LogisticRegression().fit(X, y).model_.statistics["loglik"]
    kind, products, fetched = type(strict.asarray(0)), [], []
    multiply, export = kind.__matmul__, kind.__dlpack__
    monkeypatch.setattr(kind, "__matmul__", lambda a, b: products.append(multiply(a, b)) or products[-1])
    monkeypatch.setattr(kind, "__dlpack__", lambda a, **more: fetched.append(a.shape) or export(a, **more))
    monkeypatch.setattr(dense.Dense, "on_cpu", property(lambda design: design.on_host))
    monkeypatch.setattr(dense, "_DEVICE_BLOCK_SCORES", 100_000)

    found = lk.LogisticRegression().fit(*(strict.asarray(a, device=strict.Device("device1")) for a in (X, y)))
    assert found.model_.statistics["loglik"] == pytest.approx(expected, rel=1e-6)
    scores = [each for each in products if each.shape[0] == n_classes and each.shape[1] > 100]
    assert max(each.size for each in scores) <= 200_000 < n_rows * n_classes / 3
    assert sum(each.dtype == strict.float32 for each in scores) > len(scores) / 2
    assert not [shape for shape in fetched if len(shape) == 2 and max(shape) > 100]


def test_tensors_that_track_gradients_or_are_narrow():
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    X, y, weights = problem(300, 3, 2)
    for dtype in torch.float32, torch.float16, torch.bfloat16:
        leaf = torch.tensor(X, dtype=dtype, requires_grad=True)
        found = lk.LogisticRegression().fit(
            leaf * 1, torch.tensor(y > 1), torch.tensor(weights, requires_grad=True)
        )
        expected = lk.LogisticRegression().fit(leaf.detach().double().numpy(), y > 1, weights)
        np.testing.assert_allclose(found.coef_, expected.coef_, rtol=1e-6)
        assert not found.predict_proba(leaf).requires_grad
    with pytest.raises(lk.DataError, match="sparse"):
        lk.LogisticRegression().fit(torch.tensor(X).to_sparse(), y)


@pytest.mark.parametrize(
    "work",
    [
        lambda X, y: lk.LogisticRegression(l1_ratio=1).fit(X, y),
        lambda X, y: lk.LogisticRegression(solver="sgd").fit(X, y),
        lambda X, y: lk.LogisticRegression().partial_fit(X, y),
        lambda X, y: lk.LogisticRegressionCV().fit(X, y),
        lambda X, y: lk.regularization_path(X, y),
        lambda X, y: lk.fit("x0", X),
        lambda X, y: lk.LogisticRegression().fit(X, y).model_.predict(X),
    ],
    ids=["L1", "sgd", "partial_fit", "cross-validation", "path", "lk.fit", "model"],
)
def test_what_a_device_cannot_do_says_so(put, work):
    X, y, _ = problem(100, 3, 2)
    with pytest.raises(lk.DataError, match=r"device|GPU"):
        work(put(X), put(y))


def test_bad_input(put):
    X, y, _ = problem(100, 3, 2)
    X[5, 1] = np.nan
    with pytest.raises(lk.DataError, match="NaN"):
        lk.LogisticRegression().fit(put(X), put(y))


def test_a_device_without_float64_is_refused():
    X, y, _ = problem(100, 3, 2, np.float32)
    with pytest.raises(lk.DataError, match="float64"):
        lk.LogisticRegression().fit(strict.asarray(X, device=strict.Device("no_float64")), y)
