"""From a train folder or a user's model file to a bundle.

`files` reads and writes, `inputs` matches names with columns, `card` describes a user's model, and `predict`
runs a bundle on a table. The two compilers are imported late, because `predict` must work without them.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from millside.bundle.engines import Floats, Onnx
from millside.bundle.manifest import ANY_PLATFORM, MODEL_FILES, Golden, Manifest, digest, read_manifest
from millside.core.fit import check_fit, history_settings
from millside.core.line import Line
from millside.core.model_card import CardInput
from millside.errors import MillsideError
from millside_compile.bundle.card import check_units, describe_model, named, with_listed
from millside_compile.bundle.files import Trained, check_out, framework_of, read_train_folder, write_bundle
from millside_compile.bundle.inputs import Note, Predict
from millside_compile.errors import naming

if TYPE_CHECKING:
    from millside_compile.trees.load import TreeModel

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
    from millside_compile.trees.load import load

    check_out(out, model)
    trained = read_train_folder(model) if model.is_dir() else None
    file = trained.file if trained else model
    framework = framework_of(file)
    source = None if framework == "onnx" else load(file, framework)
    if trained is None:
        stated, predict = (source.inputs, source.predict) if source else _open_onnx(file, len(inputs))
        for remark in source.notes if source else ():
            note(remark)
        specs = with_listed(named(stated, inputs, line), categories or {})
        unnamed = source.unnamed if source else {}
        described, sample = describe_model(framework, specs, predict, data, line, note, unnamed)
        check_units(described, line)
        # The answers' spread stands in for the labels'. It is smaller, which makes the gate stricter.
        answers = np.ravel(predict(sample)).astype(float) if len(sample) else np.zeros(0)
        finite = answers[np.isfinite(answers)]
        trained = Trained(file, described, float(finite.std()) if len(finite) else 0.0, sample, answers)
    elif data or inputs or categories:
        note("a train folder brings its own inputs, ranges and rows, so the options for them are not used")
    if line:
        card = trained.card
        tied = {"line": card.line or line.line, "history": card.history or history_settings(line)}
        trained = replace(trained, card=card.model_copy(update=tied))
        check_fit(line, trained.card)
    manifest, content = _from_trees(trained, source, target) if source else _from_onnx(trained, line)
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


def _from_trees(trained: Trained, source: "TreeModel", target: str | None) -> tuple[Manifest, bytes]:
    from millside_compile.trees import compile_trees
    from millside_compile.trees.build import target_platform

    if len(source.inputs) != len(trained.card.inputs):
        raise MillsideError(f"{trained.file} does not belong with the card.json beside it")
    platform = target_platform(target)
    library, known, worst = compile_trees(source, platform, trained.sample, trained.answers)
    manifest = Manifest(
        engine="trees",
        platform=platform,
        card=trained.card,
        parity={"rows": len(known.rows), "worst": worst},
        files={MODEL_FILES["trees"]: digest(library)},
        golden=_golden(known.rows, known.expected, known.tolerance),
    )
    return manifest, library


def _from_onnx(trained: Trained, line: Line | None) -> tuple[Manifest, bytes]:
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
    manifest = Manifest(
        engine="onnx",
        platform=ANY_PLATFORM,
        card=trained.card,
        parity=parity | {"mean_limit": mean, "worst_limit": worst},
        files={MODEL_FILES["onnx"]: digest(model)},
        # Another CPU's float rounding can tip some INT8 steps the other way, so its bits may differ.
        golden=_golden(rows, expected, np.full(len(rows), worst)),
    )
    return manifest, model


def _open_onnx(file: Path, names: int) -> tuple[list[CardInput], Predict]:
    import onnx

    from millside_compile.quantise.source import load_source

    with naming(file):
        graph = onnx.load(file, format="protobuf", load_external_data=False).graph
        weights = {tensor.name for tensor in graph.initializer}
        shapes = [given.type.tensor_type.shape.dim for given in graph.input if given.name not in weights]
        width = math.prod(dim.dim_value for shape in shapes[:1] for dim in shape[1:]) or names
        if width < 1:
            raise MillsideError("its number of inputs is left open: name them with --inputs")
        source = load_source(file, width)

    def predict(rows: Floats) -> Floats:
        with naming(file):
            return source.predict(rows)

    return [CardInput(name=f"f{i}") for i in range(width)], predict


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
