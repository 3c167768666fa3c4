"""What `compile` reads and writes: model files, train folders and bundle folders."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from millside.bundle.engines import Floats
from millside.bundle.manifest import MANIFEST, MODEL_FILES, SIGNATURE, Manifest
from millside.core.model_card import Card
from millside.errors import MillsideError
from millside.system.files import write_atomically

TRAIN_FORMAT = 1
TRAINED_MODELS = ("model.txt", "model.json", "model.treelite", "model.onnx")
KINDS = "a train folder, a LightGBM text model, an XGBoost model or a float ONNX file"


@dataclass(frozen=True)
class Trained:
    file: Path
    card: Card
    label_sd: float
    sample: Floats  # real rows
    answers: Floats  # the source framework's, for those rows


def read_train_folder(folder: Path) -> Trained:
    files = [folder / name for name in TRAINED_MODELS if (folder / name).exists()]
    if (folder / MANIFEST).exists():
        raise MillsideError(f"{folder} is a bundle already; compile takes {KINDS}")
    if len(files) != 1 or not (folder / "card.json").exists():
        raise MillsideError(
            f"{folder} is not a folder from `millside train`, which has card.json and one model"
        )
    try:
        saved = json.loads((folder / "card.json").read_bytes())
        if saved["format"] != TRAIN_FORMAT:
            raise MillsideError(
                f"{folder} has train format {saved['format']}, and this Millside reads format {TRAIN_FORMAT}"
            )
        card = Card.model_validate(saved["card"])
        answers = np.load(folder / "sample_predictions.npy").astype(float).ravel()
        sample = np.load(folder / "sample.npy").astype(float).reshape(len(answers), len(card.inputs))
        return Trained(files[0], card, float(saved["label_sd"]), sample, answers)
    except (ValueError, KeyError, TypeError, EOFError, FileNotFoundError) as error:
        raise MillsideError(f"the train folder {folder} is damaged: {error}") from error


def framework_of(file: Path) -> str:
    """By content, as model files go by many names."""
    if not file.is_file():
        raise MillsideError(f"there is no model at {file}; compile takes {KINDS}")
    if file.suffix == ".treelite":
        return "random-forest"
    with file.open("rb") as stream:
        head = stream.read(256)
    text = "".join(head.decode("utf-8-sig", "replace").split())
    if text.startswith("treeversion="):
        return "lightgbm"
    if text.startswith('{"name":"tree"'):
        raise MillsideError(
            f"{file} is a JSON dump of a LightGBM model; write it with save_model('model.txt')"
        )
    if text.startswith(('{"', "{L")):  # JSON, or its binary form
        return "xgboost"
    if head.startswith(b"\x80"):
        raise MillsideError(f"{file} is a pickle, which can run code and so is never loaded; use save_model")
    if head.startswith(b"\x08") or file.suffix.lower() == ".onnx":  # protobuf's tag for ONNX's version
        return "onnx"
    raise MillsideError(f"{file} is not {KINDS}")


def check_out(out: Path, model: Path) -> None:
    """Only nothing, an empty folder or an earlier bundle's own files may be written over."""
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    try:
        earlier = Manifest.model_validate_json((out / MANIFEST).read_bytes())
    except (OSError, ValueError):
        raise MillsideError(f"{out} is not a bundle, so it is left alone; choose another --out") from None
    for path in (out / name for name in MODEL_FILES.values()):
        if path.exists() and (path.name != earlier.model_file or path.resolve() == model.resolve()):
            raise MillsideError(f"the bundle would overwrite {path}; choose another --out")


def write_bundle(out: Path, manifest: Manifest, model: bytes) -> None:
    """Of an earlier bundle only its own files go. Its signature does not cover the new one."""
    # The manifest comes first, so that a folder which was cut short is known as ours next time.
    write_atomically(out / MANIFEST, f"{manifest.model_dump_json(indent=1)}\n".encode())
    write_atomically(out / manifest.model_file, model)
    for name in {SIGNATURE, *MODEL_FILES.values()} - {manifest.model_file}:
        (out / name).unlink(missing_ok=True)
