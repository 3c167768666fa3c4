"""The engines that the tree benchmark runs against. Their slow compiles are cached on disk.

`python -m tests.benchmarks.tree_peers RECIPE PEER` builds one product; the benchmark runs that when it must.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from millside_compile.trees.load import load
from tests.benchmarks.forests import QUICK, RECIPES, TRAINING_ROWS

BUDGET_S = 300  # of CPU time, for one peer's compile of one model
TUNED = "TL2cgen, tuned"  # with quantised thresholds and annotated branches


@dataclass
class Peer:
    predict: Callable | None  # takes float64 rows; None if it could not compile the model
    compile_s: float | None = None
    remark: str = ""


def peers(recipe) -> dict[str, Peer]:
    found = {}
    if recipe.framework == "lightgbm":
        import lightgbm

        booster = lightgbm.Booster(model_file=recipe.model())
        found["LightGBM"] = Peer(lambda rows: booster.predict(rows, num_threads=1))
    elif recipe.framework == "xgboost":
        import xgboost

        booster = xgboost.Booster({"nthread": 1}, model_file=recipe.model())
        found["XGBoost"] = Peer(booster.inplace_predict)
    names = ["lleaves"] * (recipe.framework == "lightgbm") + ["ONNX Runtime", TUNED]
    for name in names + ["TL2cgen"] * (recipe.trees <= 100):  # quantising may not pay for so few trees
        record = _record(recipe, name)
        predict = None if record["remark"] else _open(recipe, name)
        found[name] = Peer(predict, **record)
    return found


def _product(recipe, name):
    return recipe.folder / f"{name.replace(', ', '-').replace(' ', '-')}.so"


def _record(recipe, name):
    """Builds in a process of its own, which is stopped when it and its children have used the budget."""
    import psutil

    file = _product(recipe, name).with_suffix(".record")
    if recipe.tenth and (needed := 10 * _record(recipe.tenth, name)["compile_s"]) > BUDGET_S:
        return {"remark": f"not tried: about {needed:.0f} s"}
    if not file.exists():
        recipe.model()
        print(f"Compiling {recipe.name} with {name}; the result is cached", file=sys.stderr)
        scratch = file.with_suffix(".tmp")
        scratch.mkdir(exist_ok=True)
        command = [sys.executable, "-m", __name__, recipe.folder.name, name]
        environment = os.environ | {"OMP_NUM_THREADS": "1", "TMPDIR": str(scratch)}
        child = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL, start_new_session=True)
        spent = 0.0
        try:
            while spent < BUDGET_S and child.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    spent = sum(
                        sum(each.cpu_times()[:4]) for each in [child, *child.children(recursive=True)]
                    )
                time.sleep(0.1)
        finally:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
            shutil.rmtree(scratch, ignore_errors=True)
        remark = f"over {BUDGET_S} s" if spent >= BUDGET_S else "fails" if child.wait() else ""
        file.write_text(json.dumps({"compile_s": spent, "remark": remark}))
    return json.loads(file.read_text())


def _open(recipe, name):
    product = _product(recipe, name)
    if name == "lleaves":
        import lleaves

        model = lleaves.Model(model_file=recipe.model())
        model.compile(cache=product, finline=False)
        return lambda rows: model.predict(rows, n_jobs=1)
    if name == "ONNX Runtime":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        session = onnxruntime.InferenceSession(product.read_bytes(), options)
        return lambda rows: session.run(None, {"X": rows.astype(np.float32)})[0]
    import tl2cgen

    predictor = tl2cgen.Predictor(product, nthread=1)
    kind = predictor.threshold_type
    return lambda rows: predictor.predict(tl2cgen.DMatrix(rows.astype(kind, copy=False)))


def _build(recipe, name):
    if name == "lleaves":
        _open(recipe, name)
    elif name == "ONNX Runtime":
        _product(recipe, name).write_bytes(_to_onnx(recipe).SerializeToString())
    else:
        _build_tl2cgen(recipe, _product(recipe, name), name == TUNED)


def _to_onnx(recipe):
    import onnxmltools
    from onnxmltools.convert.common.data_types import FloatTensorType

    types = [("X", FloatTensorType([None, recipe.inputs]))]
    if recipe.framework == "lightgbm":
        import lightgbm

        return onnxmltools.convert_lightgbm(lightgbm.Booster(model_file=recipe.model()), initial_types=types)
    if recipe.framework == "xgboost":
        import xgboost

        return onnxmltools.convert_xgboost(xgboost.Booster(model_file=recipe.model()), initial_types=types)
    import skl2onnx

    return skl2onnx.to_onnx(recipe.forest(), np.zeros((1, recipe.inputs), np.float32))


def _build_tl2cgen(recipe, product, tuned):
    import tl2cgen

    model = load(recipe.model(), recipe.framework).model
    # Small files compile far sooner than large ones.
    params = {
        "parallel_comp": recipe.trees if recipe.framework == "random-forest" else max(1, recipe.trees // 50)
    }
    if tuned:
        counts = product.with_suffix(".json")
        rows = tl2cgen.DMatrix(recipe.rows(TRAINING_ROWS, seed=1)[0].astype(model.input_type))
        tl2cgen.annotate_branch(model, rows, counts, nthread=1)
        params |= {"quantize": 1, "annotate_in": str(counts)}
    tl2cgen.export_lib(model, "gcc", product, params=params, nthread=1)


if __name__ == "__main__":
    _build(next(recipe for recipe in RECIPES + QUICK if recipe.folder.name == sys.argv[1]), sys.argv[2])
