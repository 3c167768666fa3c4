"""Small real bundles for the test line."""

import numpy as np

from tests.support import millside
from tests.support.agent import formula


def make_bundle(folder, offset=0.0):
    """A LightGBM model of speed, coating and thickness, a few kelvin from the test line's formula."""
    import lightgbm

    x = np.random.default_rng(0).uniform([50, 70, 0.6], [125, 115, 2.4], (2000, 3))
    y = formula(x[:, 0], x[:, 1]) + 3 * x[:, 2] + offset
    rows = lightgbm.Dataset(x, y, feature_name=["speed", "coating", "thickness"])
    folder.mkdir(parents=True, exist_ok=True)
    lightgbm.train({"verbose": -1, "num_threads": 1}, rows, 60).save_model(folder / "model.txt")
    millside("compile", folder / "model.txt", "--out", folder / "bundle")
    return folder / "bundle"
