"""Ways to store rows, behind one interface."""

from logitkit.engine.designs.base import Design
from logitkit.engine.designs.coded import Codes, Stacked, concatenate, stack
from logitkit.engine.designs.dense import Dense
from logitkit.engine.designs.sparse import Sparse

__all__ = ["Codes", "Dense", "Design", "Sparse", "Stacked", "concatenate", "stack"]
