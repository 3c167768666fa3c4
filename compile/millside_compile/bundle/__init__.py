"""From a train folder or a user's model file to a bundle.

`files` reads and writes, `inputs` matches names with columns, `card` describes a user's model, and `predict`
runs a bundle on a table. The two compilers are imported late, because `predict` must work without them.
"""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from millside.bundle.engines import Floats, Onnx
from millside.bundle.manifest import ANY_PLATFORM, MODEL_FILES, Golden, Manifest, digest, read_manifest
from millside.core.fit import check_fit
from millside.core.line import Line
from millside.errors import MillsideError
from millside_compile.bundle.files import Trained, check_out, framework_of, read_train_folder, write_bundle
from millside_compile.bundle.inputs import Note
from millside_compile.features.card_line import history_settings

GOLDEN_VECTORS = 32
# The INT8 gate's limits on the mean and the worst deviation.
CELSIUS_LIMITS = (0.1, 0.5)
SHARES_OF_LABEL_SD = (0.01, 0.05)


def compile_model(
    model: Path,
    out: Path,
    *,
    data: Sequence[Path] = (),
    line: Line | None = None,
    target: str | None = None,
    inputs: Sequence[str] = (),
    categories: Mapping[str, Sequence[str]] | None = None,
    note: Note = lambda text: None,
) -> Manifest:
    """Write the bundle, or raise and leave `out` as it was. `inputs` names a user's model's inputs."""
    from millside_compile.bundle.card import describe_model
    from millside_compile.trees import compile_trees
    from millside_compile.trees.build import target_platform
    from millside_compile.trees.load import load

    check_out(out, model)
    trained = read_train_folder(model) if model.is_dir() else None
    file = trained.file if trained else model
    framework = framework_of(file)
    trees = None if framework == "onnx" else load(file, framework)
    if trained is None:
        trained = describe_model(file, trees, inputs, categories or {}, data, line, note)
    elif data or inputs or categories:
        note("a train folder brings its own inputs, ranges and rows, so the options for them are not used")
    card = trained.card
    if line:
        tied = {"line": card.line or line.line, "history": card.history or history_settings(line)}
        card = card.model_copy(update=tied)
        check_fit(line, card)
    platform = target_platform(target) if trees else ANY_PLATFORM
    if trees:
        if len(trees.inputs) != len(card.inputs):
            raise MillsideError(f"{file} does not belong with the card.json beside it")
        content, parity, known = compile_trees(trees, platform, trained.sample, trained.answers)
    else:
        content, parity, known = _compile_net(trained, line)
    manifest = Manifest(
        engine="trees" if trees else "onnx",
        platform=platform,
        card=card,
        parity=parity,
        files={MODEL_FILES["trees" if trees else "onnx"]: digest(content)},
        golden=_golden(*known),
    )
    if line:
        _check_limits(line, manifest, trained.answers)
    write_bundle(out, manifest, content)
    return read_manifest(out)


def _check_limits(line: Line, manifest: Manifest, answers: Floats) -> None:
    """With no real rows, the golden ones show what the model answers."""
    if line.law.aim_input and manifest.card.form == "absolute":  # the limits are those of an error
        return
    answers = answers if len(answers) else np.array([vector.expected for vector in manifest.golden])
    low, high = line.law.limits
    if not np.any((low <= answers) & (answers <= high)):
        raise MillsideError(
            f"all the model's answers, {np.nanmin(answers):.4g} to {np.nanmax(answers):.4g}, are outside "
            f"setpoint.limits ({low:g} to {high:g}). Does it predict another column or unit, or only the "
            "rest on top of a preset (init_score, base_margin)?"
        )


def _compile_net(trained: Trained, line: Line | None) -> tuple[bytes, dict[str, float], tuple[Floats, ...]]:
    """As `compile_trees` does for trees."""
    from millside_compile.quantise.gate import compile_onnx

    if line and line.predicted_unit == "°C":
        mean, worst = CELSIUS_LIMITS
    else:
        mean, worst = (share * trained.label_sd for share in SHARES_OF_LABEL_SD)
    model, parity = compile_onnx(trained.file, trained.sample, trained.answers, mean, worst)
    rows = trained.sample[np.isfinite(trained.answers)]
    rows = rows[:: 1 + len(rows) // (2 * GOLDEN_VECTORS)]
    expected = np.empty(len(rows))
    Onnx(model).many(rows, expected)
    # Another CPU's float rounding can tip some INT8 steps the other way, so its bits may differ.
    known = rows, expected, np.full(len(rows), worst)
    return model, parity | {"mean_limit": mean, "worst_limit": worst}, known


def _golden(rows: Floats, expected: Floats, tolerance: Floats) -> tuple[Golden, ...]:
    usable = np.flatnonzero(np.isfinite(expected) & ~np.isinf(rows).any(axis=1))
    return tuple(
        Golden(
            row=tuple(None if math.isnan(value) else value for value in rows[i].tolist()),
            expected=expected.item(i),
            tolerance=tolerance.item(i),
        )
        for i in np.sort(np.random.default_rng(0).permutation(usable)[:GOLDEN_VECTORS])
    )
