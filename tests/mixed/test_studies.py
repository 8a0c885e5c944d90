"""Published studies, against lme4, glmmTMB and ordinal."""

import pytest
from support import assert_agrees_with_r, study

import logitkit as lk


@pytest.mark.parametrize("name", ["cbpp", "contraception", "toenail", "verbagg", "wine"])
def test_agrees_with_r(name, tmp_path):
    case = study(f"mixed_{name}")
    fit = lk.fit(case["formula"], case["data"], **case["options"])
    assert_agrees_with_r(fit, case["checks"])
    fit.save(tmp_path / "model.json")
    assert_agrees_with_r(lk.load(tmp_path / "model.json"), case["checks"])
