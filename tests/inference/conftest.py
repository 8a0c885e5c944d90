import numpy as np
import pandas as pd
import pytest
from support import data_path


@pytest.fixture(scope="session")
def births():
    return pd.read_csv(data_path("birthwt.csv"))


@pytest.fixture(scope="session")
def by_parameters():
    """A function of a model, and its derivatives by the flat vector, by central differences."""

    def differentiate(model, function):
        gradients = []
        for values in (model.intercepts, model.slopes) if model.method.intercept else (model.slopes,):
            for at in np.ndindex(values.shape):
                step, value = 1e-4 * np.sqrt(model.covariance.diagonal()[len(gradients)]), values[at]
                values[at] = value + step
                high = np.ravel(function())
                values[at] = value - step
                gradients.append((high - np.ravel(function())) / (2 * step))
                values[at] = value
        return np.ravel(function()), np.array(gradients).T

    return differentiate


@pytest.fixture(scope="session")
def with_errors(by_parameters):
    """A function of a model, and its standard errors by the delta method."""

    def delta_method(model, function):
        values, gradients = by_parameters(model, function)
        return values, np.sqrt(np.sum(gradients @ model.covariance * gradients, axis=1))

    return delta_method
