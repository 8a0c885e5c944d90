"""A model as an ONNX graph of core operators, in float64, with an input a column, or one matrix."""

import json
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np

from logitkit.data.encoding import MatrixEncoding
from logitkit.data.encoding.variables import Numeric
from logitkit.data.table.cells import MARKERS
from logitkit.errors import DataError
from logitkit.exports.codebook import Codebook
from logitkit.exports.effects import total
from logitkit.exports.symbolic import Language, Reader, Symbol, predictions, with_intercepts
from logitkit.model.predictor import Predictor
from logitkit.output import PathLike, atomic_write

try:
    from onnx import TensorProto, helper, numpy_helper
except ImportError as error:
    raise DataError("Exporting to ONNX needs logitkit's `onnx` extra. Run `pip install onnx`.") from error

_OPSET, _TEXT_OPSET = 18, 20  # only a graph that trims text needs the later one
_BASE = 64  # of the digits in which text is looked up
_MATRIX = "X"


def to_onnx(predictor: Predictor, path: PathLike) -> None:
    """Write the graph. Its outputs are the labels, (n,), and the probabilities, (n, classes)."""
    random = predictor.random_effects
    if isinstance(predictor.encoding, MatrixEncoding):
        graph = _Graph([_MATRIX])
        score = with_intercepts(predictor, [graph.product(predictor.slopes)], graph)
    elif inputs := predictor.encoding.inputs | (random.inputs if random else {}):
        graph = _Graph(inputs)
        score = Reader(predictor, graph).scores()
    else:
        raise DataError("This model reads no column, and an ONNX graph needs an input. Export it as SQL.")
    label, probabilities = predictions(predictor, score)
    label_type = helper.np_dtype_to_tensor_dtype(_labels(predictor).dtype)
    outputs = [
        graph.output("label", label, label_type, []),
        graph.output("probabilities", probabilities, TensorProto.DOUBLE, [len(predictor.classes)]),
    ]
    model = helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "logitkit", [*graph.declared.values()], outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", graph.opset)],
        producer_name="logitkit",
    )
    helper.set_model_props(model, {"kind": predictor.kind, "classes": json.dumps(predictor.classes)})
    with atomic_write(path, binary=True) as file:
        file.write(model.SerializeToString())


def _labels(predictor: Predictor) -> np.ndarray:
    """The classes, and last what a row without a prediction gets."""
    classes: list[Any] = predictor.classes
    if not _are_numbers(classes):
        return np.array([*map(str, classes), ""], dtype=object)
    if any(isinstance(label, float) for label in classes):
        return np.array([*classes, np.nan])
    return np.array([*classes, min(0, *classes) - 1], dtype=np.int64)


def _are_numbers(labels: list[Any]) -> bool:
    """Whether a float64 holds each of them exactly."""
    return all(label is None or (not isinstance(label, str) and abs(label) < 2**53) for label in labels)


class _Graph(Language):
    """A symbol is the name of an (n, 1) or (n, classes) tensor."""

    def __init__(self, inputs: Iterable[str]) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.declared: dict[str, Any] = {}
        self.opset = _OPSET
        self._taken = set(inputs)
        self._numbers = count()

    def _free(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        return name

    def _tensor(self, value: Any) -> str:
        if isinstance(value, Symbol):
            return value.node
        name = self._free(f"constant{next(self._numbers)}")
        array = value if isinstance(value, np.ndarray) else np.array(value, np.float64)
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> Symbol:
        name = self._free(f"{operator}{next(self._numbers)}")
        self.nodes.append(
            helper.make_node(operator, [self._tensor(v) for v in operands], [name], **attributes)
        )
        return Symbol(self, name)

    def output(self, name: str, value: Symbol, kind: int, shape: list[int]) -> Any:
        self.nodes.append(helper.make_node("Identity", [value.node], [self._free(name)]))
        return helper.make_tensor_value_info(self._free(name), kind, ["n", *shape])

    def product(self, slopes: np.ndarray) -> Symbol:
        """The scores of a matrix input."""
        shape = ["n", slopes.shape[1]]
        self.declared[_MATRIX] = helper.make_tensor_value_info(_MATRIX, TensorProto.DOUBLE, shape)
        return self._finite(self.apply("MatMul", Symbol(self, _MATRIX), slopes.T.astype(np.float64)))

    def number(self, variable: Numeric) -> Symbol:
        return self._finite(self._input(variable.name, TensorProto.DOUBLE))

    def code(self, book: Codebook) -> Symbol:
        if not book.variable.banded and not _are_numbers(book.variable.levels):
            return self._text_code(book, self._input(book.name, TensorProto.STRING))
        x = self._finite(self._input(book.name, TensorProto.DOUBLE))
        if book.variable.banded:
            edges, codes = book.by_interval
            place = self.digitize(x, edges)
        else:
            place, codes = self.index_of(x, [*book.by_number]), [*book.by_number.values(), book.unseen]
        return self.where(self.isnan(x), book.code(None), self.lookup(codes, place))

    def _finite(self, x: Symbol) -> Symbol:
        return self.where(abs(x) < np.inf, x, np.nan)

    def _input(self, name: str, kind: int) -> Symbol:
        self.declared[name] = helper.make_tensor_value_info(name, kind, ["n"])
        return self.apply("Unsqueeze", Symbol(self, name), np.array([1]))

    def digitize(self, x: Symbol, edges: Sequence[float]) -> Symbol:
        """A binary search, in a table that is padded with edges that nothing reaches."""
        steps = len(edges).bit_length()
        table = np.array([np.nan, *edges, *[np.nan] * (2**steps - len(edges))])
        place = self.where(self.isnan(x), 0.0, 0.0)
        for step in reversed(range(steps)):
            further = place + 2**step
            place = self.where(x >= self._gather(table, further), further, place)
        return self.where(self.isnan(x), np.nan, place)

    def _text_code(self, book: Codebook, text: Symbol) -> Symbol:
        """The one core operator that looks text up gives indicators: each call finds a digit of the place."""
        words = [*book.spellings, *sorted(MARKERS)]
        codes = book.known(case(word) for case in (str, str.lower, str.upper, str.title) for word in words)
        places = np.arange(1, len(codes) + 1)  # 0 is left for text that is not found
        digits, unit = [], 1
        # One more row, since neither operator takes a batch that is empty or all blank.
        text = self._trimmed(self.apply("Concat", text, np.array([["x"]], object), axis=0))
        while unit <= len(codes):
            indexes = (places // unit % _BASE).tolist()
            found = self.apply(
                "TfIdfVectorizer", text, pool_strings=list(codes), ngram_indexes=indexes, ngram_counts=[0],
                mode="TF", min_gram_length=1, max_gram_length=1, max_skip_count=0,
            )  # fmt: skip
            digits.append(
                self.apply("Cast", self.apply("ArgMax", found, axis=1), to=TensorProto.DOUBLE) * unit
            )
            unit *= _BASE
        place = self.apply("Slice", self.add_up(digits), np.array([0]), np.array([-1]))
        return self._gather(np.array([book.unseen, *codes.values()], np.float64), place)

    def _trimmed(self, text: Symbol) -> Symbol:
        """Splitting at spaces into at most one piece removes the outer ones."""
        self.opset = _TEXT_OPSET
        pieces = self.apply("StringSplit", text, maxsplit=0)
        self.nodes[-1].output.append(self._free(f"{pieces.node}_count"))
        return self.apply("Squeeze", pieces, np.array([2]))

    def _gather(self, table: np.ndarray, place: Symbol) -> Symbol:
        return self.apply("Gather", table, self.apply("Cast", place, to=TensorProto.INT64))

    def lookup(self, table: Sequence[float] | np.ndarray, codes: Symbol) -> Symbol:
        rows = np.asarray(table, np.float64).reshape(len(table), -1)
        with_nan = np.vstack([rows, np.full(rows.shape[1], np.nan)])
        found = self._gather(with_nan, self.where(self.isnan(codes), len(rows), codes))
        return self.apply("Squeeze", found, np.array([1]))

    def add_up(self, addends: list[Any]) -> Symbol:
        return total(addends)

    def over_classes(self, operator: str, values: Symbol) -> Symbol:
        return self.apply(f"Reduce{operator}", values, np.array([1]))

    def pad(self, values: Symbol, before: int, after: int) -> Symbol:
        return self.apply("Pad", values, np.array([0, before, 0, after]))

    def label(self, probabilities: Symbol, predictor: Predictor) -> Symbol:
        last = self.apply("Gather", probabilities, np.array(-1), axis=1)
        if len(predictor.classes) == 2:
            code = last > (0.5 if predictor.threshold is None else predictor.threshold)
        else:
            code = self.apply("ArgMax", probabilities, axis=1, keepdims=0)
        code = self.where(self.isnan(last), -1, self.apply("Cast", code, to=TensorProto.DOUBLE))
        return self._gather(_labels(predictor), code)
