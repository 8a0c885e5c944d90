"""The exact likelihood of sets with several events, by the recursion of Gail, Lubin and Rubinstein (1981).

Their sums of products overflow in large sets. So the scores are first shifted until independent draws would
give the observed number of events on average; every term is then a probability, and the total is near 1 / n.
"""

import numpy as np

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.kernels.jit import inner, kernel


@inner
def _shift(scores: Floats, n_events: int) -> float:
    """A number to add to the scores, so that their probabilities add up to about `n_events`."""
    low, high = -scores.max() - 20.0, -scores.min() + 20.0
    shift = np.log(n_events / (len(scores) - n_events)) - scores.mean()
    for _ in range(200):
        excess, slope = -float(n_events), 1e-300
        for score in scores:
            chance = 1.0 / (1.0 + np.exp(-score - shift))
            excess, slope = excess + chance, slope + chance * (1.0 - chance)
        if abs(excess) < 0.5:
            break
        low, high = (low, shift) if excess > 0 else (shift, high)
        shift -= excess / slope
        if not low < shift < high:
            shift = (low + high) / 2
    return shift


@kernel
def several_events(
    scores: Floats, columns: Floats, edges: Indices, counts: Indices, chances: Floats, halves: Floats
) -> Floats:
    """For each set, minus the log of the chance that its first `counts` rows are the events.

    It fills in each row's `chances` of being one of the events, and `halves`, for which the Hessian is
    `columns.T @ halves` plus its transpose. `columns` may have no columns.
    """
    width, losses = columns.shape[1], np.zeros(len(counts))
    most = max([(edges[s + 1] - edges[s] + 1) * (counts[s] + 1) for s in range(len(counts))])
    room, yes, no = np.empty(most), np.empty(len(scores)), np.empty(len(scores))
    before, sums = np.empty(counts.max() + 1), np.empty((counts.max() + 1, width))
    for s in range(len(counts)):
        first, n, m = edges[s], edges[s + 1] - edges[s], counts[s]
        shift = _shift(scores[first : first + n], m)
        for row in range(first, first + n):
            z = scores[row] + shift
            small = np.exp(-abs(z))
            likelier, other = 1.0 / (1.0 + small), small / (1.0 + small)
            yes[row], no[row] = (likelier, other) if z > 0 else (other, likelier)
            losses[s] += np.log1p(small) + max(-z if row - first < m else z, 0.0)

        # after[i, k] is the chance of k events from row i on.
        after = room[: (n + 1) * (m + 1)].reshape(n + 1, m + 1)
        after[n, :] = 0.0
        after[n, 0] = 1.0
        for i in range(n - 1, -1, -1):
            after[i, 0] = no[first + i] * after[i + 1, 0]
            for k in range(1, m + 1):
                after[i, k] = no[first + i] * after[i + 1, k] + yes[first + i] * after[i + 1, k - 1]
        losses[s] += np.log(after[0, m])

        # before[k] is the chance of k events so far, and sums[k] that times the mean sum of their rows.
        before[:], sums[:] = 0.0, 0.0
        before[0] = 1.0
        for i in range(n):
            row, chance = first + i, 0.0
            halves[row, :] = 0.0
            for k in range(min(i, m - 1), max(m - n + i, 0) - 1, -1):
                rest = yes[row] * after[i + 1, m - 1 - k] / after[0, m]
                chance += before[k] * rest
                for j in range(width):
                    halves[row, j] += sums[k, j] * rest
                    sums[k + 1, j] = no[row] * sums[k + 1, j] + yes[row] * (
                        sums[k, j] + before[k] * columns[row, j]
                    )
                before[k + 1] = no[row] * before[k + 1] + yes[row] * before[k]
            before[0] *= no[row]
            chances[row] = chance
        for row in range(first, first + n):
            for j in range(width):
                halves[row, j] += chances[row] * (columns[row, j] - sums[m, j] / after[0, m]) / 2
    return losses
