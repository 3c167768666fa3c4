"""Reads a model file through Treelite, and keeps its own framework at hand to check the result against."""

import json
import re
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np
import treelite

from millside.bundle.engines import Floats
from millside.core.model_card import CardInput
from millside.errors import MillsideError
from millside.text import category_text
from millside_compile.errors import naming
from millside_compile.trees.damage import check_lightgbm, check_xgboost
from millside_compile.trees.flatten import flatten

UBJSON_MARK = b"{L"
REGRESSOR = 1  # Treelite's task type
# In LightGBM's decision_type, bit 0 marks a categorical split, and bits 2 and 3 say what counts as missing.
KIND_BITS, ZERO_IS_MISSING, NAN_IS_MISSING = 0b1101, 0b0100, 0b1000


@dataclass(frozen=True)
class TreeModel:
    framework: str
    model: treelite.Model
    predict: Callable[[Floats], Any]  # the framework's own answers
    inputs: tuple[CardInput, ...]  # as much as the file says about them
    zero_is_missing: frozenset[int] = frozenset()  # the inputs for which it is
    # The categorical inputs whose categories the file does not name, and the codes that its trees use.
    unnamed: dict[int, set[int]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def load(path: Path, framework: str) -> TreeModel:
    loader = {"lightgbm": _lightgbm, "xgboost": _xgboost, "random-forest": _random_forest}[framework]
    with naming(path):
        source = loader(path)
        header = source.model.get_header_accessor().get_field
        if header("task_type")[0] != REGRESSOR:
            raise MillsideError("it is a classifier or a ranking model, and only regression models compile")
        if header("num_target")[0] != 1:
            raise MillsideError(f"it predicts {header('num_target')[0]} targets, and a bundle predicts one")
        if not source.model.num_tree:
            raise MillsideError("it holds no trees")
    return source


def _lightgbm(path: Path) -> TreeModel:
    import lightgbm

    # With tree_sizes, LightGBM seeks by byte counts, and aborts the process if an editor has changed them.
    text = re.sub(r"\ntree_sizes=.*", "", path.read_text("utf-8-sig"), count=1)
    # What follows the trees has lines of `input=count`, which Treelite would read as keys of the last tree.
    trees, *rest = re.split(r"(?<=\n)(?:end of trees|feature importances:)", text, maxsplit=1)
    if not rest:
        raise MillsideError("it is cut short, with no 'end of trees' line")
    if "\nis_linear=1" in trees:
        raise MillsideError("it has linear trees; train it without linear_tree")
    check_lightgbm(trees)
    booster = lightgbm.Booster(model_str=text)
    inputs = _lightgbm_inputs(text, booster.pandas_categorical or [])
    trees, zero_is_missing = _zeros_as_nan(trees)
    with NamedTemporaryFile("w", encoding="utf-8") as file:
        file.write(trees)
        file.flush()
        model = treelite.frontend.load_lightgbm_model(file.name)
    return TreeModel("lightgbm", model, booster.predict, inputs, zero_is_missing)


def _values(text: str, key: str) -> list[str]:
    return [value for line in re.findall(rf"\n{key}=(.+)", text) for value in line.split(" ")]


def _zeros_as_nan(text: str) -> tuple[str, frozenset[int]]:
    """Treelite misreads zero_as_missing. So it is told that NaN is missing, and the kernel adds the zeros."""
    features, kinds = (np.array(_values(text, key), int) for key in ("split_feature", "decision_type"))
    zero = kinds & KIND_BITS == ZERO_IS_MISSING
    if not zero.any():
        return text, frozenset()
    if np.isin(features[~zero], features[zero]).any():
        raise MillsideError("it has zero_as_missing on only some splits of an input")
    told = map(str, np.where(zero, kinds ^ ZERO_IS_MISSING ^ NAN_IS_MISSING, kinds))
    # Each tree's line gets as many of them as it had.
    text = re.sub(r"\ndecision_type=.*", lambda line: re.sub(r"\d+", lambda _: next(told), line[0]), text)
    return text, frozenset(features[zero].tolist())


def _lightgbm_inputs(text: str, pandas_lists: list[list[Any]]) -> tuple[CardInput, ...]:
    """feature_infos has `[low:high]` for a number, the codes for a category, and `none` for a constant."""
    names, infos = (_values(text.partition("\nTree=")[0], key) for key in ("feature_names", "feature_infos"))
    # pandas_categorical has a list for each category column of the data frame, but does not say which.
    stated = re.search(r"\n\[categorical_feature: ([\d,]+)\]", text)
    coded = [i for i, info in enumerate(infos) if info[0] not in "[n"]
    coded = sorted(map(int, stated[1].split(","))) if stated else coded
    lists = (tuple(map(category_text, values)) for values in pandas_lists)
    categories = dict(zip(coded, lists, strict=False))
    unmatched = len(pandas_lists) not in (0, len(coded))
    inputs = []
    for i, (name, info) in enumerate(zip(names, infos, strict=True)):
        numbers = [] if info == "none" else [float(number) for number in info.strip("[]").split(":")]
        seen = [number for number in numbers if info[0] == "[" or number >= 0]
        if unmatched or (i in categories and max(seen, default=-1) >= len(categories[i])):
            raise MillsideError(
                "its pandas category columns are not its categorical inputs, so their texts cannot be "
                "matched: give every categorical input, and no other, an unordered category dtype"
            )
        known = seen and np.isfinite(seen).all() and i not in categories
        low, high = (min(seen), max(seen)) if known else (None, None)
        inputs.append(CardInput(name=name, low=low, high=high, categories=categories.get(i)))
    return tuple(inputs)


def _xgboost(path: Path) -> TreeModel:
    import xgboost

    text = _xgboost_json(path)
    if "learner" not in (saved := json.loads(text, object_hook=_xgboost_part)):
        raise MillsideError("it is JSON, but not an XGBoost model from save_model")
    if saved["learner"]["gradient_booster"]["name"] == "gblinear":
        raise MillsideError("it is a linear model (gblinear), with no trees")
    booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(text.encode()))
    names = booster.feature_names or [f"f{i}" for i in range(booster.num_features())]
    lists = [values for _, values in booster.get_categories(export_to_arrow=True).to_arrow() or ()]
    inputs = tuple(
        CardInput(name=name, categories=tuple(map(category_text, values.to_pylist())) if values else None)
        for name, values in zip(names, lists or [None] * len(names), strict=True)
    )
    rounds = booster.num_boosted_rounds()
    best = int(booster.attr("best_iteration") or rounds - 1) + 1
    notes = []
    if best < rounds and booster.attr("scikit_learn"):
        booster = booster[:best]  # XGBRegressor.predict stops there
    elif best < rounds:
        notes.append(
            f"all {rounds} rounds are compiled, as Booster.predict uses them, though early stopping found "
            f"round {best} the best. To stop there, save booster[:{best}]"
        )
    bare = json.loads(booster.save_raw("json"), object_hook=_xgboost_part)
    model = treelite.frontend.from_xgboost_json(json.dumps(bare))
    unnamed = {at: codes for at, codes in _used_codes(model).items() if inputs[at].categories is None}
    predict = partial(booster.inplace_predict, validate_features=False)
    return TreeModel("xgboost", model, predict, inputs, unnamed=unnamed, notes=tuple(notes))


def _xgboost_json(path: Path) -> str:
    """XGBoost itself turns its binary form into JSON. A damaged file can crash it, so that is done apart."""
    if not path.read_bytes().startswith(UBJSON_MARK):
        return path.read_text("utf-8-sig")
    script = (
        "import sys, xgboost; model = xgboost.Booster(model_file=bytearray(sys.stdin.buffer.read())); "
        "sys.stdout.buffer.write(model.save_raw('json'))"
    )
    done = subprocess.run([sys.executable, "-P", "-c", script], input=path.read_bytes(), capture_output=True)
    if done.returncode:
        raise ValueError("XGBoost cannot read it")
    return done.stdout.decode()


def _used_codes(model: treelite.Model) -> dict[int, set[int]]:
    if not model.num_tree:
        return {}
    forest = flatten(model)
    inputs = forest.input[forest.category_split]
    return {at: set(forest.category[inputs == at].astype(int).tolist()) for at in set(inputs.tolist())}


def _xgboost_part(part: dict[str, Any]) -> dict[str, Any]:
    """Drops category names, which Treelite refuses and the trees do not use."""
    check_xgboost(part)
    if "offsets" in part and not all(0 <= byte < 128 for byte in part["values"]):
        # From pandas, it counts characters where it should count bytes.
        raise MillsideError("XGBoost garbles category names that are not ASCII: rename them and train again")
    return {key: value for key, value in part.items() if key != "cats"}


def _random_forest(path: Path) -> TreeModel:
    model = treelite.Model.deserialize(path)

    def predict(rows: Floats) -> Any:
        return treelite.gtil.predict(model, rows.astype(np.float32).astype(float), nthread=1)

    inputs = tuple(CardInput(name=f"f{i}") for i in range(model.num_feature))
    return TreeModel("random-forest", model, predict, inputs)
