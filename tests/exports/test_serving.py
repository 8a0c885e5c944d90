"""One row at a time gives what bulk prediction gives."""

import numpy as np
import pytest
from export_cases import VARIANTS, case

from logitkit.data.reading import read_table
from logitkit.exports.serving import row_scorer


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_quick_route_takes_every_ordinary_row(variant):
    model, rows, expected = case(variant)
    score = row_scorer(model)
    notes = model.encoding.encode(read_table(rows)).notes()
    records = rows.astype(object).where(rows.notna(), None).to_dict("records")
    for row, note, probabilities in zip(records, notes, expected, strict=True):
        if note or abs(row["exposure"]) > 1e150:
            assert score(row) is None
        else:
            assert list(score(row)) == model.classes
            np.testing.assert_allclose(list(score(row).values()), probabilities, rtol=1e-9)
