import shutil
from types import SimpleNamespace

import pytest

from tests.compile.trees.models import compiled, rows, train_lightgbm


@pytest.fixture(scope="session")
def two_models(tmp_path_factory):
    models = []
    for seed in (0, 1):
        x, y = rows(seed=seed)
        names = ["speed", "Strip Width", "coating", "thickness", "炉温"]
        file, reference = train_lightgbm(tmp_path_factory.mktemp("model"), x, y, names=names)
        models.append(
            SimpleNamespace(file=file, bundle=compiled(file, x), x=x, expected=reference(x), names=names)
        )
    return models


@pytest.fixture
def model(two_models):
    return two_models[0]


@pytest.fixture
def bundle(model, tmp_path):
    """A copy that a test may spoil."""
    return shutil.copytree(model.bundle, tmp_path / "bundle")
