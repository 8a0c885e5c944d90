"""The three likelihoods."""

from logitkit.engine.losses.base import Loss, Point
from logitkit.engine.losses.binary import Binary, log_sigmoid, sigmoid
from logitkit.engine.losses.multinomial import Multinomial
from logitkit.engine.losses.ordinal import Ordinal

__all__ = ["Binary", "Loss", "Multinomial", "Ordinal", "Point", "log_sigmoid", "sigmoid"]
