"""One row at a time gives what bulk prediction gives."""

import datetime
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from export_cases import COLOURS, VARIANTS, case
from hypothesis import given, settings
from hypothesis import strategies as st

from logitkit import DataError
from logitkit.exports.serving import row_scorer

ODD_VALUES = [
    *(
        None,
        np.nan,
        pd.NA,
        pd.NaT,
        np.inf,
        True,
        np.False_,
        np.int8(3),
        np.float32(2.5),
        Decimal("1.5"),
        -9,
        -9.0,
    ),
    *(
        "",
        "NA",
        "1.5",
        "1,5",
        " 2 ",
        "true",
        "unknown",
        " unknown",
        "-9",
        "RED",
        "2021-02-03",
        "01/02/2021",
        *COLOURS,
    ),
    *(datetime.date(2021, 2, 3), pd.Timestamp("2021-02-03 04:05+01:00"), np.datetime64("2021-02-03")),
]


def records(rows):
    return rows.astype(object).where(rows.notna(), None).to_dict("records")


def outcome(predict):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return predict(), [str(warning.message) for warning in caught]
        except DataError as error:
            return [], [str(error)]


@pytest.mark.parametrize("variant", VARIANTS)
def test_ordinary_rows_take_the_quick_route(variant):
    model, rows, expected = case(variant)
    score = row_scorer(model)
    for row, probabilities in zip(records(rows[64:]), expected[64:], strict=True):
        if not np.isnan(probabilities[0]):
            assert list(score(row)) == model.classes
            np.testing.assert_allclose(list(score(row).values()), probabilities, rtol=1e-9)


@pytest.mark.parametrize("variant", VARIANTS)
def test_any_row_gets_the_answer_the_warning_or_the_error_of_bulk_prediction(variant):
    model, rows = case(variant).model, records(case(variant).rows)
    values = st.sampled_from(ODD_VALUES) | st.floats(-100, 100) | st.integers(-3, 12)

    @settings(max_examples=120, deadline=None, derandomize=True, database=None)
    @given(st.sampled_from(rows), st.dictionaries(st.sampled_from(list(rows[0])), values, max_size=2))
    def check(row, changes):
        one = outcome(lambda: list(model.predict_one(row | changes).values()))
        many = outcome(lambda: model.predict_proba([row | changes])[0])
        np.testing.assert_allclose(one[0], many[0], rtol=1e-7, atol=1e-12)
        assert one[1] == many[1]

    check()
