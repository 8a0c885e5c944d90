import subprocess
import sys

import numpy as np
import pytest

import logitkit as lk

CAPPED = """
import resource, numpy as np, psutil, logitkit as lk
rows = np.arange(160_000)
lk.fit("y ~ C(g)", {"y": rows % 2, "g": rows // 4}, penalty=0.01)
cap = psutil.Process().memory_info().vms + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
try:
    lk.fit("y ~ C(g)", {"y": rows % 2, "g": rows // 20})
except lk.DataError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
def test_a_hessian_that_does_not_fit_under_a_memory_cap_is_refused():
    result = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True, check=True)
    assert "Hessian of 8,000 coefficients" in result.stdout
    assert "penalty" in result.stdout


def test_too_many_classes():
    rows = np.arange(20_002)
    with pytest.raises(lk.DataError, match="more than 10,000 different values"):
        lk.fit("y", {"y": rows // 2, "x": rows % 7}, kind="multinomial")


def test_too_many_levels():
    rows = np.arange(1_000_001)
    with pytest.raises(lk.DataError, match="over 1,000,000 levels"):
        lk.fit("y ~ C(g)", {"y": rows % 2, "g": rows}, penalty=1)
