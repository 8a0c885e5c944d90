"""logitkit against scikit-learn's array-API solver and a PyTorch L-BFGS loop, on float32 tensors on one GPU.

Needs PyTorch. Without a GPU it runs only at a smaller scale, on the CPU, as a check of the script.
"""

import os
import time
import warnings
from collections.abc import Callable
from typing import Any

os.environ["SCIPY_ARRAY_API"] = "1"  # scikit-learn's dispatch needs it set before SciPy is imported

import sklearn
import torch
from sklearn.linear_model import LogisticRegression
from torch.nn import functional

import logitkit as lk
from benchmarks import large_data, page, results

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
WORKLOADS = [(5_000_000, 128, 2), (1_000_000, 768, 1000)]  # rows, columns, classes
TOLERANCES = [10.0**-power for power in range(3, 9)]
PATIENCE = 30.0  # seconds that each peer gets on a workload, over all its tolerances

Tensor = torch.Tensor
Coefficients = tuple[Any, Any]  # (K,) intercepts and (K, p) slopes


def generate(n_rows: int, n_columns: int, n_classes: int) -> tuple[Tensor, Tensor]:
    """Correlated columns, and classes drawn from a model whose scores have a deviation of about 2."""
    torch.manual_seed(0)
    places = torch.arange(n_columns, device=DEVICE)
    mixing = torch.linalg.cholesky(0.9 ** (places - places[:, None]).abs())
    X = torch.randn(n_rows, n_columns, device=DEVICE) @ mixing.T
    slopes = torch.randn(n_columns, n_classes, device=DEVICE) * (2 / n_columns**0.5)
    return X, torch.cat([torch.multinomial((part @ slopes).softmax(1), 1)[:, 0] for part in X.split(2**15)])


def summed_loss(X: Tensor, y: Tensor, intercepts: Tensor, slopes: Tensor) -> Tensor:
    scores = functional.linear(X, slopes, intercepts)
    if len(slopes) > 1:
        return functional.cross_entropy(scores, y, reduction="sum")
    return functional.binary_cross_entropy_with_logits(scores[:, 0], y.to(X.dtype), reduction="sum")


def objective(X: Tensor, y: Tensor, coefficients: Coefficients) -> float:
    """scikit-learn's at C=1, in float64."""
    intercepts, slopes = (torch.as_tensor(each, dtype=torch.float64, device=DEVICE) for each in coefficients)
    parts = zip(X.split(2**15), y.split(2**15), strict=True)
    loss = sum(summed_loss(rows.double(), classes, intercepts, slopes) for rows, classes in parts)
    return float(loss + slopes.square().sum() / 2) / len(y)


def logitkit(X: Tensor, y: Tensor, tolerance: float | None = None) -> Coefficients:
    model = lk.LogisticRegression(tol=tolerance).fit(X, y)
    return model.intercept_, model.coef_


def scikit_learn(X: Tensor, y: Tensor, tolerance: float) -> Coefficients:
    with sklearn.config_context(array_api_dispatch=True):
        model = LogisticRegression(tol=tolerance, max_iter=2000).fit(X, y)
    return model.intercept_, model.coef_


def torch_lbfgs(X: Tensor, y: Tensor, tolerance: float) -> Coefficients:
    n_scores = 1 if y.max() == 1 else int(y.max()) + 1
    intercepts = torch.zeros(n_scores, device=DEVICE, requires_grad=True)
    slopes = torch.zeros(n_scores, X.shape[1], device=DEVICE, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [intercepts, slopes],
        max_iter=2000,
        tolerance_grad=tolerance,
        history_size=20,
        line_search_fn="strong_wolfe",
    )

    def closure() -> Tensor:
        optimizer.zero_grad()
        value = (summed_loss(X, y, intercepts, slopes) + slopes.square().sum() / 2) / len(y)
        value.backward()
        return value

    optimizer.step(closure)
    return intercepts.detach(), slopes.detach()


def timed(
    fit: Callable[..., Coefficients], X: Tensor, y: Tensor, tolerance: float | None
) -> tuple[float, float]:
    """The seconds that a fit takes, and its objective."""
    synchronize = getattr(torch, DEVICE.type).synchronize
    synchronize()
    start = time.perf_counter()
    coefficients = fit(X, y, tolerance)
    synchronize()
    return time.perf_counter() - start, objective(X, y, coefficients)


def race(title: str, X: Tensor, y: Tensor) -> list[list[str]]:
    best = timed(logitkit, X, y, 1e-10)[1]  # which also warms the device up
    ours, value = timed(logitkit, X, y, None)
    rows = [[title, "logitkit", page.duration(ours), f"{max(value / best - 1, 0):.0e}", ""]]
    for name, fit in ("scikit-learn", scikit_learn), ("PyTorch L-BFGS", torch_lbfgs):
        fit(X, y, 1.0)
        deadline = time.perf_counter() + PATIENCE
        for tolerance in TOLERANCES:
            seconds, value = timed(fit, X, y, tolerance)
            if (gap := value / best - 1) <= results.PEER_GAP or time.perf_counter() + seconds > deadline:
                break
        ratio = f"{seconds / ours:.1f}x" if gap <= results.PEER_GAP else "missed the gap"
        rows.append(["", name, page.duration(seconds), f"{gap:.0e}", ratio])
    return rows


def main() -> None:
    scale = large_data.start("large_gpu", __doc__)
    if scale == 1 and DEVICE.type != "cuda":
        raise SystemExit("PyTorch finds no GPU. To check this script on the CPU, pass --scale 0.002.")
    warnings.simplefilter("ignore")
    rows = []
    for n_rows, n_columns, n_classes in WORKLOADS:
        n_rows, n_classes = round(n_rows * scale), min(n_classes, max(round(n_classes * scale), 3))
        rows += race(
            f"{n_rows:,} x {n_columns}, {n_classes:,} classes", *generate(n_rows, n_columns, n_classes)
        )
    device = torch.cuda.get_device_name() if DEVICE.type == "cuda" else "the CPU"
    text = (
        f"{page.table(['Workload', 'Solver', 'Time', 'Gap', 'Ratio'], rows)}\n\n"
        f"L2 with C=1; the goal is 2x. Measured on {device} with PyTorch {torch.__version__} "
        f"({results.machine()})."
    )
    large_data.finish("gpu", text, scale)


if __name__ == "__main__":
    main()
