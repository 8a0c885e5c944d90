"""A table's columns, read in SQL as training read them. Text that does not read is a missing value."""

from functools import reduce
from string import ascii_uppercase, digits

from logitkit.data.encoding.variables import Numeric
from logitkit.data.table.notation import OTHER_MARK, Notation
from logitkit.exports.codebook import Codebook
from logitkit.exports.sql.dialects import Dialect
from logitkit.exports.sql.steps import Steps
from logitkit.exports.sql.syntax import case, choose, infix

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
# With G for the mark between thousands and D for a digit, in text with a space at each end.
_WRONGLY_GROUPED = ("G[^0-9]", "GD[^0-9]", "GDD[^0-9]", "GDDDD", "DDDDG", "[^0-9]G", "[ +-]0G")


class SourceColumns:
    def __init__(self, dialect: Dialect, steps: Steps) -> None:
        self._dialect, self._steps = dialect, steps

    def number(self, variable: Numeric) -> str:
        dialect, name = self._dialect, variable.name
        column = self._steps.source(name)
        may_be_truth = 0 <= variable.mean <= 1
        number = ((may_be_truth and dialect.number_or_truth) or dialect.number).format(column)
        if variable.date:
            typed = f"({dialect.days.format(column)})"
            return self._either(name, typed, self._text_days(variable) if dialect.text_dates else None)
        finite = choose(f"ABS({number}) < 1e308", number)  # false of NaN too
        return self._either(name, finite, self._text_number(name, variable.notation))

    def text(self, name: str) -> str:
        """With no outer spaces, and empty for NULL."""
        return self._steps.read(name, f"COALESCE({self._trimmed(name)}, '')")

    def level_number(self, book: Codebook, text: str) -> str:
        """The number in a column of levels, or NULL. `text` is the alias of its text."""
        dialect, name = self._dialect, book.name
        if dialect.typed_cells:  # whose text would keep only 15 digits
            plain = self._steps.read(name, dialect.number.format(self._steps.source(name)))
        else:
            plain = dialect.spelt_number.format(text)
        noted = self._text_number(name, book.variable.notation)
        return plain if noted is None else f"COALESCE({noted}, {plain})"

    def level_code(self, book: Codebook, text: str, otherwise: str) -> str:
        """Match the text as it is, else apart from letter case."""
        literal = self._dialect.literal
        lowered = [(f"LOWER({literal(word)})", code) for word, code in book.in_any_case.items()]
        exact = [(literal(word), code) for word, code in book.by_text.items()]
        return case(text, exact, case(f"LOWER({text})", lowered, otherwise))

    def _either(self, name: str, typed: str, from_text: str | None) -> str:
        """A notation applies only to text, and only the database knows whether the column is text."""
        if from_text is None:
            return self._steps.read(name, typed)
        typed = self._steps.read(name, choose(self._is_text(name), None, typed))
        return self._steps.let(name, f"COALESCE({typed}, {from_text})")

    def _is_text(self, name: str) -> str:
        return self._dialect.is_text.format(self._steps.source(name))

    def _trim(self, text: str, characters: str, side: str = "L") -> str:
        return self._dialect.trim.format(text, f"'{characters}'", side=side)

    def _trimmed(self, name: str) -> str:
        dialect = self._dialect
        spaces = " || ".join(["' '", *map(dialect.character.format, (9, 10, 13, 160))])
        return dialect.trim.format(dialect.text.format(self._steps.source(name)), spaces, side="")

    def _replaced(self, text: str, changes: dict[str, str]) -> str:
        pairs = [", ".join(map(self._dialect.literal, pair)) for pair in changes.items() if pair[0]]
        return reduce(lambda inner, pair: f"REPLACE({inner}, {pair})", pairs, text)

    def _text_number(self, name: str, notation: Notation) -> str | None:
        """None where a plain cast reads all that training saw."""
        if not (notation.unit or notation.grouped or notation.decimal == ","):
            return None
        dialect, decimal = self._dialect, notation.decimal or "."
        spaces = dict.fromkeys("\xa0\u202f", " ")
        ignored = dict.fromkeys([notation.prefix, notation.suffix, " ", "'", "’"], "")
        bare = self._replaced(self._replaced(self._trimmed(name), spaces), ignored | {"−": "-"})
        text = self._steps.read(f"{name}_text", choose(self._is_text(name), bare))
        group = OTHER_MARK[decimal]
        patterns = [p.replace("G", f"[{group}]").replace("D", "[0-9]") for p in _WRONGLY_GROUPED]
        wrong = " OR ".join(dialect.contains.format(f"(' ' || {text} || ' ')", p) for p in patterns)
        plain = self._replaced(text, {group: ""} | ({",": "."} if decimal == "," else {}))
        return choose(wrong, None, dialect.spelt_number.format(plain))

    def _text_days(self, variable: Numeric) -> str:
        """The date is taken apart and put in ISO's order, so that no setting of the database has a say."""
        let, name = self._steps.let, variable.name
        rest = self._steps.read(name, choose(self._is_text(name), f"UPPER({self._trimmed(name)})"))
        parts = []
        for characters in (digits + ascii_uppercase, digits + ascii_uppercase, digits):
            after = self._trim(rest, characters)
            parts.append(let("part", f"SUBSTR({rest}, 1, LENGTH({rest}) - LENGTH({after}))"))
            rest = let("rest", self._trim(after, "-/., " if len(parts) < 3 else "T "))
        year, month, day = self._year_month_day(parts, variable.notation.day_first)

        clock = self._trim(f"REPLACE({rest}, ' UTC', '')", "AMP ", "R")
        clock = case("", [(f"{rest} = ''", "'00:00'"), (f"{rest} LIKE '_:%'", f"('0' || {clock})")], clock)
        iso = let("iso", f"({year} || '-' || {month} || '-' || {day} || ' ' || {clock})")
        is_date = self._dialect.contains.format(iso, "[0-9][0-9][0-9][0-9]-[01][0-9]-[0-3][0-9] ")
        half_days = [(f"{rest} LIKE '12:%AM'", -0.5), (f"{rest} LIKE '%PM' AND {rest} NOT LIKE '12:%'", 0.5)]
        days = f"({self._dialect.days.format(let('iso', choose(is_date, iso)))})"
        return infix(days, "+", case("", half_days, 0))

    def _year_month_day(self, parts: list[str], day_first: bool | None) -> list[str]:
        """Each with all its digits. With no order to go by, a date that reads two ways has no month."""
        first, second, third = parts

        def padded(part: str) -> str:
            return choose(f"LENGTH({part}) = 1", f"('0' || {part})", part)

        def is_word(part: str) -> str:
            return self._dialect.contains.format(part, "[A-Z]")

        year_first = f"LENGTH({first}) = 4 AND NOT ({is_word(first)})"
        orders = [(f"({year_first}) OR {is_word(second)}", 1), (is_word(first), 0)]
        if day_first is None:
            orders += [(f"{padded(first)} > '12'", 1), (f"{padded(second)} > '12' OR {first} = {second}", 0)]
        month_second = self._steps.let("order", case("", orders, day_first))
        month = self._steps.let("month", case(month_second, [(1, second), (0, first)]))
        day = self._steps.let("day", choose(year_first, third, case(month_second, [(1, first), (0, second)])))
        century = case("", [(f"LENGTH({third}) <> 2", "''"), (f"{third} < '69'", "'20'")], "'19'")
        names = [(f"'{word}'", f"'{number:02}'") for number, word in enumerate(_MONTHS, 1)]
        return [
            choose(year_first, first, f"({century} || {third})"),
            case(f"SUBSTR({month}, 1, 3)", names, padded(month)),
            padded(day),
        ]
