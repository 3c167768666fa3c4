"""Small trained models, and the steps from one to a bundle."""

import json
import shutil

import numpy as np

from millside import load_bundle
from millside.bundle.engines import CPU_PATHS
from millside_compile.bundle import compile_model
from millside_compile.trees.load import load


def rows(count=400, inputs=5, *, categories=0, missing=0.0, seed=0):
    """Rows and positive labels. With `categories`, the first two inputs are category codes."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, inputs))
    x[random.random(x.shape) < 0.05] = 0
    if categories:
        x[:, :2] = random.integers(categories, size=(count, 2))
    y = 20 + np.sin(x**2).sum(axis=1) + random.normal(size=count) * 0.3
    x[random.random(x.shape) < missing] = np.nan
    return x, y


def train_lightgbm(folder, x, y, trees=10, names="auto", categorical="auto", **params):
    import lightgbm

    params = {"verbose": -1, "num_threads": 1, "min_data_in_leaf": 2, "min_data_per_group": 2} | params
    data = lightgbm.Dataset(x, y, feature_name=names, categorical_feature=categorical)
    booster = lightgbm.train(params, data, trees)
    booster.save_model(folder / "model.txt")
    return folder / "model.txt", lambda rows: booster.predict(rows, num_threads=1)


def train_xgboost(folder, x, y, trees=10, types=None, **params):
    import xgboost

    data = xgboost.DMatrix(x, y, feature_types=types, enable_categorical=True, nthread=1)
    booster = xgboost.train({"nthread": 1} | params, data, trees)
    booster.save_model(folder / "model.json")
    return folder / "model.json", booster.inplace_predict


def train_forest(folder, x, y, trees=10, **params):
    import treelite
    from sklearn.ensemble import RandomForestRegressor

    forest = RandomForestRegressor(trees, random_state=0, **params).fit(x, y)
    treelite.sklearn.import_model(forest).serialize(folder / "model.treelite")
    return folder / "model.treelite", forest.predict


def write_rows(path, x, names=None, delimiter=","):
    names = names or [f"x{i}" for i in range(x.shape[1])]
    np.savetxt(path, x, "%.17g", delimiter, header=delimiter.join(names), comments="")
    return path


def train_folder(folder, model, x, answers, **card):
    """As `millside train` lays one out."""
    folder.mkdir()
    shutil.copy(model, folder)
    card = {"model": "test", "inputs": [{"name": f"x{i}"} for i in range(x.shape[1])]} | card
    (folder / "card.json").write_text(
        json.dumps({"format": 1, "card": card, "label_sd": float(answers.std())})
    )
    np.save(folder / "sample.npy", x)
    np.save(folder / "sample_predictions.npy", answers)
    return folder


def compile_arguments(model, x, folder):
    """What `millside compile` needs for this kind of model."""
    if model.suffix == ".treelite":
        return [train_folder(folder / "trained", model, x, load(model, "random-forest").predict(x))]
    return [model] if model.suffix == ".txt" else [model, "--data", write_rows(folder / "rows.csv", x)]


def compiled(model, x, name="bundle", **options):
    source, *data = compile_arguments(model, x, model.parent)
    compile_model(source, model.parent / name, data=data[1:], **options)
    return model.parent / name


def on_every_path(bundle):
    best = load_bundle(bundle).cpu
    return [load_bundle(bundle, cpu=cpu) for cpu in CPU_PATHS[: CPU_PATHS.index(best) + 1]]
