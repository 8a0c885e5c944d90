"""What an analyst writes without logitkit: read a CSV, fit, print the summary, keep the coefficients."""

import sys

import pandas as pd
from statsmodels.discrete.discrete_model import Logit
from statsmodels.tools import add_constant

frame = pd.read_csv(sys.argv[1])
y = frame.pop("y")
result = Logit(y, add_constant(frame)).fit(tol=float(sys.argv[2]))
print(result.summary())
result.params.to_numpy().tofile("coefficients")
