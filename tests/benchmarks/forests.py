"""The set of tree models that the tree benchmark runs: seeded, on synthetic rows, and cached on disk."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tests.benchmarks.timing import CACHE

TRAINING_ROWS = 4800  # as in the crown paper
# The crown paper's Table 3. Its minimum of 21 rows a leaf lets every tree reach its 50 leaves.
PAPER = {
    "learning_rate": 0.034,
    "max_depth": 15,
    "num_leaves": 50,
    "min_data_in_leaf": 21,
    "bagging_fraction": 0.56,
    "bagging_freq": 4,
    "feature_fraction": 0.5,
}
PAPER_XGBOOST = {
    "eta": 0.055,
    "max_depth": 24,
    "min_child_weight": 28,
    "subsample": 0.55,
    "colsample_bytree": 0.41,
}
PAPER_FOREST = {"max_depth": 98, "min_samples_leaf": 2, "max_features": 0.34}
FILES = {"lightgbm": "model.txt", "xgboost": "model.json", "random-forest": "model.treelite"}


@dataclass
class Recipe:
    name: str
    framework: str
    trees: int
    params: dict = field(default_factory=dict)
    inputs: int = 72
    categorical: int = 0  # the first so many inputs have 24 categories each
    missing: float = 0.0
    batch: int = 10_000
    tenth: "Recipe | None" = None  # the same model with a tenth of the trees

    def rows(self, count, seed):
        random = np.random.default_rng(seed)
        x = random.normal(size=(count, self.inputs))
        y = 40 + np.sin(x[:, :10] * 1.3).sum(axis=1) * 3 + x[:, 0] * x[:, 1] + random.normal(size=count)
        x[:, : self.categorical] = random.integers(24, size=(count, self.categorical))
        y += np.sin(x[:, : self.categorical] ** 2).sum(axis=1)
        x[random.random(x.shape) < self.missing] = np.nan
        return x.astype(np.float32).astype(float), y  # so that the float32 engines get the very same rows

    @property
    def folder(self) -> Path:
        return CACHE / "trees" / f"{self.name}-{self.trees}".replace(" ", "-")

    def model(self) -> Path:
        path = self.folder / FILES[self.framework]
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            draft = path.with_stem("draft")
            self._train(draft, *self.rows(TRAINING_ROWS, seed=1))
            draft.rename(path)
        return path

    def _train(self, path, x, y):
        if self.framework == "lightgbm":
            import lightgbm

            data = lightgbm.Dataset(x, y, categorical_feature=list(range(self.categorical)))
            params = self.params | {"verbose": -1, "seed": 1, "deterministic": True, "force_col_wise": True}
            lightgbm.train(params, data, self.trees).save_model(path)
        elif self.framework == "xgboost":
            import xgboost

            xgboost.train(self.params, xgboost.DMatrix(x, y), self.trees).save_model(path)
        else:
            import treelite

            treelite.sklearn.import_model(self.forest()).serialize(path)

    def forest(self):
        from sklearn.ensemble import RandomForestRegressor

        return RandomForestRegressor(self.trees, random_state=1, **self.params).fit(
            *self.rows(TRAINING_ROWS, seed=1)
        )


PAPER_SIZE = Recipe("paper", "lightgbm", 3053, PAPER)
RECIPES = [
    PAPER_SIZE,
    Recipe("small", "lightgbm", 100, inputs=10),
    Recipe("categorical", "lightgbm", 1000, PAPER, categorical=8),
    Recipe("missing values", "lightgbm", 1000, PAPER, missing=0.1),
    Recipe("XGBoost", "xgboost", 640, PAPER_XGBOOST),
    Recipe("deep forest", "random-forest", 183, PAPER_FOREST),
    Recipe("ten times", "lightgbm", 30530, PAPER | {"learning_rate": 0.0034}, batch=1000, tenth=PAPER_SIZE),
]
QUICK = [Recipe("quick", "lightgbm", 10, inputs=10)]
