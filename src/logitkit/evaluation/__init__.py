"""How good predictions are: metrics, the confusion matrix and curves."""

from logitkit.evaluation.result import Evaluation
from logitkit.evaluation.scoring import evaluate

__all__ = ["Evaluation", "evaluate"]
