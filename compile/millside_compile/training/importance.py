"""What a fitted model has learned, found by asking it, so that it works for every kind of model."""

import numpy as np

from millside_compile.features.inputs import absurd, spread
from millside_compile.scores import rmse
from millside_compile.training.evaluation import Evaluation

ROWS = 400


def importance(evaluation: Evaluation) -> dict[str, float]:
    """How much the held-out RMSE rises when one input is shuffled, the largest first."""
    task, fitted = evaluation.task, evaluation.best.fitted
    assert fitted
    test = task.split.test[~absurd(evaluation.measured)]
    rows = test[spread(len(test), ROWS)]
    x, y, random = task.x[rows], task.y[rows], np.random.default_rng(0)
    plain, rises = rmse(fitted.predict(x) - y), {}
    for column, spec in enumerate(task.inputs):
        shuffled = x.copy()
        shuffled[:, column] = random.permutation(x[:, column])
        rises[spec.name] = rmse(fitted.predict(shuffled) - y) - plain
    return dict(sorted(rises.items(), key=lambda pair: -pair[1]))
