"""The tree compiler: load, flatten, lower, emit, build, verify."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from millside.bundle.engines import Floats
from millside.bundle.manifest import this_platform
from millside.errors import MillsideError
from millside_compile.trees.build import build, target_platform
from millside_compile.trees.emit import emit
from millside_compile.trees.flatten import flatten
from millside_compile.trees.load import TreeModel
from millside_compile.trees.lower import lower
from millside_compile.trees.verify import ParityRows, evidence, probes, verify


def compile_trees(
    source: TreeModel, platform: str, sample: Floats, answers: Floats
) -> tuple[bytes, ParityRows, float]:
    """The library, the rows that it passed the parity gate on, and its worst deviation there.

    `sample` holds real rows, if there are any, and `answers` what the source framework gave for them.
    """
    if not this_platform().endswith("-linux"):
        raise MillsideError(
            "the parity gate runs the Linux library, so trees compile on Linux, WSL or in a container"
        )
    forest = flatten(source.model)
    host, compiler = target_platform(None), os.environ.get("CC")
    with TemporaryDirectory(prefix="millside-") as name:
        folder = Path(name)
        emit(folder, source.model, forest, *lower(source, forest))
        library = build(folder, platform, compiler)
        # Another platform's code cannot run here, so a twin from the same source and tables stands in.
        # The library itself must then pass the golden vectors on its own machine.
        twin = library if platform == host else build(folder, host, None)
    rows = probes(forest, source.model.num_feature)
    answers = np.concatenate([np.ravel(source.predict(rows)), answers])
    known = evidence(source, forest, np.concatenate([rows, sample]), answers)
    return library, known, verify(twin, source.framework, known)
