"""The three likelihoods."""

from logitkit.engine.losses.base import Loss, Point
from logitkit.engine.losses.binary import Binary, log_sigmoid, sigmoid
from logitkit.engine.losses.multinomial import Multinomial
from logitkit.engine.losses.one_vs_rest import OneVsRest
from logitkit.engine.losses.ordinal import Ordinal

__all__ = ["Binary", "Loss", "Multinomial", "OneVsRest", "Ordinal", "Point", "log_sigmoid", "sigmoid"]
