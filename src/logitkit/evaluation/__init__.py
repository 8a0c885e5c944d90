"""How good predictions are: metrics, the confusion matrix and curves."""

from logitkit.evaluation.costs import threshold_from_costs
from logitkit.evaluation.result import Evaluation
from logitkit.evaluation.scoring import evaluate

__all__ = ["Evaluation", "evaluate", "threshold_from_costs"]
