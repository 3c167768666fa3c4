"""From a train folder or a user's model file to a bundle."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np

from millside.bundle.engines import Floats, Onnx
from millside.bundle.manifest import ANY_PLATFORM, MODEL_FILES, Golden, Manifest, digest, read_manifest
from millside.core.card import CardInput
from millside.core.errors import MillsideError
from millside.core.fit import check_fit
from millside.core.line import Line
from millside_compile.bundling_files import check_out, framework_of, read_train_folder, write_bundle
from millside_compile.bundling_inputs import describe_model

if TYPE_CHECKING:
    from millside_compile.trees.load import Source

GOLDEN_VECTORS = 32
# The INT8 gate's limits on the mean and the worst deviation.
CELSIUS_LIMITS = (0.1, 0.5)
SHARES_OF_LABEL_SD = (0.01, 0.05)


@dataclass(frozen=True)
class Compiled:
    model: bytes
    platform: str
    parity: dict[str, float]
    golden: tuple[Golden, ...]


def compile_model(
    model: Path,
    out: Path,
    *,
    data: Sequence[Path] = (),
    line: Line | None = None,
    target: str | None = None,
    inputs: Sequence[str] = (),
    note: Callable[[str], None] = lambda text: None,
) -> Manifest:
    """Write the bundle, or raise and leave `out` as it was. `inputs` names a user's model's inputs."""
    check_out(out, model)
    trained = read_train_folder(model) if model.is_dir() else None
    file = trained.file if trained else model
    framework = framework_of(file)
    if framework != "onnx":
        from millside_compile.trees.load import load

        source = load(file, framework)
    if trained:
        if inputs:
            raise MillsideError("a train folder names its own inputs, so --inputs does not apply")
        if data:
            note("--data is not read: a train folder brings its own ranges and rows")
        card, sample, answers = trained.card, trained.sample, trained.answers
    else:
        stated = _onnx_inputs(file) if framework == "onnx" else source.inputs
        card, sample = describe_model(framework, stated, inputs, data, line, note)
        answers = None
    if line:
        card = card.model_copy(update={"line": card.line or line.line})
        check_fit(line, card)
    if framework == "onnx":
        built = _compile_onnx(file, sample, answers, trained.label_sd if trained else None, line)
    else:
        built = _compile_trees(source, target, sample, answers)
    engine = "onnx" if framework == "onnx" else "trees"
    manifest = Manifest(
        engine=engine,
        platform=built.platform,
        card=card,
        parity=built.parity,
        files={MODEL_FILES[engine]: digest(built.model)},
        golden=built.golden,
    )
    write_bundle(out, manifest, built.model)
    return read_manifest(out)


def _compile_trees(source: "Source", target: str | None, sample: Floats, answers: Floats | None) -> Compiled:
    from millside_compile.trees import compile_trees
    from millside_compile.trees.build import target_platform

    platform = target_platform(target)
    library, known, worst = compile_trees(source, platform, sample, answers)
    parity = {"rows": len(known.rows), "worst": worst}
    return Compiled(library, platform, parity, _golden(known.rows, known.expected, known.tolerance))


def _compile_onnx(
    file: Path, sample: Floats, answers: Floats | None, label_sd: float | None, line: Line | None
) -> Compiled:
    from millside_compile.quantise import compile_onnx

    if label_sd is None:  # a user's file comes with no labels; its answers spread a little less than they did
        label_sd = float(np.nanstd(_answers(_float_model(file), sample)))
    celsius = line is not None and line.predicted_unit == "°C"
    mean_limit, worst_limit = (
        CELSIUS_LIMITS if celsius else (share * label_sd for share in SHARES_OF_LABEL_SD)
    )
    with TemporaryDirectory(prefix="millside-") as folder:
        quantised = Path(folder, "model.onnx")
        parity = compile_onnx(
            file, quantised, sample, mean_limit=mean_limit, worst_limit=worst_limit, expected=answers
        )
        model = quantised.read_bytes()
    rows = sample[:: math.ceil(len(sample) / GOLDEN_VECTORS)]
    expected = _answers(Onnx(model), rows)
    # Another CPU's float rounding can tip some INT8 steps the other way, so the bits may differ.
    return Compiled(model, ANY_PLATFORM, parity, _golden(rows, expected, np.full(len(rows), worst_limit)))


def _float_model(file: Path) -> Onnx:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        return Onnx(onnx.load(file, format="protobuf").SerializeToString())  # with any external weights
    except (DecodeError, onnx.checker.ValidationError) as error:
        raise MillsideError(f"{file} is damaged, or not an ONNX file: {error}") from error


def _onnx_inputs(file: Path) -> tuple[CardInput, ...]:
    return tuple(CardInput(name=f"f{i}") for i in range(_float_model(file).width))


def _answers(model: Onnx, rows: Floats) -> Floats:
    answers = np.empty(len(rows))
    model.many(rows, answers)
    return answers


def _golden(rows: Floats, expected: Floats, tolerance: Floats) -> tuple[Golden, ...]:
    usable = np.flatnonzero(np.isfinite(expected) & ~np.isinf(rows).any(axis=1))
    return tuple(
        Golden(
            row=tuple(None if math.isnan(value) else value for value in rows[i].tolist()),
            expected=expected[i],
            tolerance=tolerance[i],
        )
        for i in np.sort(np.random.default_rng(0).permutation(usable)[:GOLDEN_VECTORS])
    )
