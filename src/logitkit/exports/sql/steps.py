"""A query as a chain of steps, each of which selects from the one before."""

import re
from collections.abc import Mapping

from logitkit.exports.sql.dialects import Dialect

_ALIAS = re.compile(r"\bc\d+_\w*")
# Without `lateral`, a fence keeps a filter on the query from reaching the table's indexes. So there is none
# up to this many steps, which a plain binary model takes, though the database then repeats some work.
_UNFENCED_STEPS = 4


class Steps:
    """Each named expression goes in the first step that can hold it, and lasts until its last use."""

    def __init__(self, dialect: Dialect, table: str) -> None:
        self._dialect, self._table = dialect, dialect.table(table)
        # A step must not hide the table.
        self._prefix = "stage" if table.lower().strip('"').startswith("step") else "step"
        self._columns: dict[str, tuple[int, str]] = {}  # by alias, the step and the expression
        self._sources: dict[str, None] = {}

    def source(self, name: str) -> str:
        """A column of the table, for `read`. Unqualified, SQLite would take an absent one's name for text."""
        self._sources[name] = None
        return f"source.{self._dialect.identifier(name)}"

    def read(self, name: str, expression: str) -> str:
        """The alias of an expression in the table's columns."""
        return self._add(name, 1, expression)

    def let(self, name: str, expression: str) -> str:
        """The alias of an expression in other aliases."""
        if expression in self._columns:
            return expression
        return self._add(name, 1 + max(self._steps_of(expression).values(), default=0), expression)

    def _add(self, name: str, step: int, expression: str) -> str:
        alias = f"c{len(self._columns) + 1}_{re.sub('[^A-Za-z0-9_]', '', name)[:30]}"
        self._columns[alias] = step, expression
        return alias

    def _steps_of(self, expression: str) -> dict[str, int]:
        """The aliases in an expression. A level that looks like one only keeps that column for longer."""
        return {
            alias: self._columns[alias][0] for alias in _ALIAS.findall(expression) if alias in self._columns
        }

    def keep(self, name: str) -> str:
        """A column of the table, as the outputs can name it."""
        return self.source(name) if self._dialect.lateral else self.read(name, self.source(name))

    def select(self, outputs: Mapping[str, str], fenced: bool) -> str:
        """`fenced` asks for fences even in a short query."""
        dialect, table = self._dialect, f"{self._table} AS source"
        dialect.check_names(self._sources, read=True)
        dialect.check_size(n_columns=len(outputs))
        needed = self._steps_of(" ".join(outputs.values()))
        n_steps = max(needed.values())
        fence = dialect.fence if fenced or dialect.lateral or n_steps > _UNFENCED_STEPS else ""
        steps = []
        for step in range(n_steps, 0, -1):
            dialect.check_size(n_columns=len(needed))
            carried = {alias: first for alias, first in needed.items() if first < step}
            new = {alias: self._columns[alias][1] for alias in self._columns if needed.get(alias) == step}
            lines = [", ".join(carried)] if carried else []
            lines += [f"{expression} AS {alias}" for alias, expression in new.items()]
            source = f"{self._prefix}{step - 1}" if step > 1 else "" if dialect.lateral else table
            steps.append(f"{self._prefix}{step} AS ({_select(lines, source)}{fence})")
            needed = carried | self._steps_of(" ".join(new.values()))
        # Subqueries within subqueries would overflow SQLite's parser. The outer SELECT lets a WITH go before.
        chain = (
            "(WITH\n" + ",\n".join(reversed(steps)) + f"\nSELECT * FROM {self._prefix}{n_steps}) AS scored"
        )
        columns = [f"{value} AS {dialect.identifier(name)}" for name, value in outputs.items()]
        query = _select(columns, f"{table} CROSS JOIN LATERAL {chain}" if dialect.lateral else chain)
        dialect.check_size(n_bytes=len(query.encode()))
        return query


def _select(columns: list[str], source: str) -> str:
    return "SELECT\n  " + ",\n  ".join(columns) + (f"\nFROM {source}" if source else "")
