"""The tree compiler: load, flatten, lower, emit, build, verify."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from millside.bundle.engines import Floats
from millside_compile.trees.build import build, target_platform
from millside_compile.trees.emit import emit
from millside_compile.trees.flatten import flatten
from millside_compile.trees.load import TreeModel
from millside_compile.trees.lower import lower
from millside_compile.trees.verify import probes, tolerances, verify


def compile_trees(
    source: TreeModel, platform: str, sample: Floats, answers: Floats
) -> tuple[bytes, dict[str, float], tuple[Floats, ...]]:
    """The library, what the parity gate measured, and its rows, their answers and their tolerances.

    `sample` holds real rows, if there are any, and `answers` what the source framework gave for them.
    """
    host = target_platform(None)
    forest = flatten(source.model)
    with TemporaryDirectory(prefix="millside-") as name:
        folder = Path(name)
        emit(folder, source.model, forest, *lower(source, forest))
        library = build(folder, platform, os.environ.get("CC"))
        # Another platform's code cannot run here, so a twin from the same source and tables stands in.
        # The library itself must then pass the golden vectors on its own machine.
        twin = library if platform == host else build(folder, host, None)
    made_up = probes(forest, source.model.num_feature)
    rows = np.concatenate([made_up, sample])
    expected = np.concatenate([np.ravel(source.predict(made_up)), answers])
    known = rows, expected, tolerances(source, forest, expected)
    return library, {"rows": len(rows), "worst": verify(twin, source.framework, *known)}, known
