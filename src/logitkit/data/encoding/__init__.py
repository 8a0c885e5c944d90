"""The stored recipe that turns source columns into design columns."""

from logitkit.data.encoding.encoding import Encoding, nesting
from logitkit.data.encoding.matrix import MatrixEncoding

__all__ = ["Encoding", "MatrixEncoding", "nesting"]
