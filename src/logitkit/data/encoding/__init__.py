"""The stored recipe that turns source columns into design columns."""

from logitkit.data.encoding.encoding import Encoding, nesting

__all__ = ["Encoding", "nesting"]
