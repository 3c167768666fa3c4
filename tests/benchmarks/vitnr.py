"""One row through a compiled ViTNR, beside torch, ONNX Runtime, OpenVINO and stock INT8, on one thread."""

import logging
import os
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # both libraries report their use unless told not to
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import openvino
import torch
from onnxruntime.quantization import quantize_dynamic

from millside import load_bundle
from millside_compile.bundle import compile_model
from millside_compile.learners.job import Job
from millside_compile.nets.fitting import fit_net
from millside_compile.nets.kinds import VITNR
from millside_compile.nets.vitnr import ViTNR
from millside_compile.quantise.source import open_session
from millside_compile.tables import read_table
from millside_sim.plants.history import make_plant, write_history
from tests.benchmarks.timing import CACHE, print_table, warm

INPUTS = ["thickness", "width", "speed", "coating_target", "aluminium"]
INPUTS += [f"{place}_temp" for place in ("bath", "jcf", "thf", "af1", "af2")]
BRIEFLY = {"epochs": 1, "batch_size": 32, "learning_rate": 2e-4, "schedule": "anneal"}
OURS, STOCK = "Millside INT8", "stock quantize_dynamic"
FLOAT = ("torch float", "ONNX Runtime float", "OpenVINO float")
BFLOAT = "OpenVINO bfloat16"  # its default on CPUs that have the type; it rounds, so it is held apart


def trained(size: str, coils: int, folder: Path):
    """A network trained on simulated galvannealing coils, and later rows. Training is cached."""
    cached = CACHE / f"vitnr-{size}-{coils}.pt"
    if not cached.exists():
        write_history(make_plant("cgl", 7), coils + 2000, folder / f"{size}.csv")
        table = read_table([folder / f"{size}.csv"])
        table = table.take(table.require("good") == 1)
        classes, codes = np.unique(table.require("steel_class"), return_inverse=True)
        x, y = np.column_stack([codes, *map(table.require, INPUTS)]), table.require("setpoint")
        params = VITNR.papers["ih"] | BRIEFLY if size == "paper" else VITNR.compact[0] | {"epochs": 5}
        job = Job(x[:-1500], y[:-1500], params, categories={0: len(classes)}, progress=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        torch.save((fit_net(ViTNR, job), x[-1500:]), cached)
    return torch.load(cached, weights_only=False)


def engines(net, rows: np.ndarray, folder: Path) -> dict:
    """Each takes one row as a [1, inputs] float32 array."""
    folder.mkdir()
    source, stock, data = folder / "float.onnx", folder / "stock.onnx", folder / "rows.csv"
    net.export_onnx(source)
    np.savetxt(data, rows, delimiter=",")
    compile_model(source, folder / "bundle", data=[data])
    logging.disable(logging.WARNING)
    quantize_dynamic(source, stock)
    logging.disable(logging.NOTSET)

    def onnxruntime(path):
        session = open_session(onnx.load(path))
        return lambda row: session.run(None, {"inputs": row})[0]

    def open_vino(precision):
        core = openvino.Core()
        model = core.read_model(source)
        model.reshape([1, rows.shape[1]])
        settings = {
            "INFERENCE_NUM_THREADS": 1,
            "INFERENCE_PRECISION_HINT": precision,
            "ENABLE_CPU_PINNING": False,
        }
        request = core.compile_model(model, "CPU", settings).create_infer_request()
        return lambda row: request.infer([row])[0]

    floats = (
        torch.inference_mode()(lambda row: net(torch.from_numpy(row)).numpy()),
        onnxruntime(source),
        open_vino("f32"),
    )
    return dict(zip(FLOAT, floats, strict=True)) | {
        BFLOAT: open_vino("bf16"),
        STOCK: onnxruntime(stock),
        OURS: load_bundle(folder / "bundle").predict,
    }


def main(quick: bool) -> None:
    calls, deviations, threads = {}, {}, torch.get_num_threads()
    with TemporaryDirectory() as scratch:
        for size in ("paper", "compact"):
            net, later = trained(size, 100 if quick else 3000, Path(scratch))
            # The gate sees some of the later rows, and deviations are measured on others.
            gate, others = (later[at :: 50 if quick else 6] for at in (0, 3))
            rows, expected = others.astype(np.float32)[:, None], net.predict(others)
            torch.set_num_threads(1)
            for name, call in engines(net, gate, Path(scratch, size)).items():
                calls[size, name] = call
                deviations[size, name] = np.abs([call(row).item() for row in rows] - expected)
            torch.set_num_threads(threads)
    assert all(deviations[key].max() < 0.01 for key in calls if key[1] in FLOAT), "the float engines disagree"
    assert all(deviations[size, OURS].max() < 0.5 for size in ("paper", "compact")), "INT8 is too far off"
    torch.set_num_threads(1)
    times = warm(calls, rows, budget_s=0.1 if quick else 0.8, rounds=8)
    torch.set_num_threads(threads)
    report(times, deviations)


def report(times: dict, deviations: dict) -> None:
    print_table(
        ["Size", "Engine", "µs a row", "Time against Millside's", "Mean deviation, °C", "Worst, °C"],
        (
            [
                *key,
                time * 1e6,
                time / times[key[0], OURS],
                f"{deviations[key].mean():.4f}",
                f"{deviations[key].max():.4f}",
            ]
            for key, time in times.items()
        ),
    )
    ours, stock = times["paper", OURS], times["paper", STOCK]
    floats = min(times["paper", name] for name in FLOAT)
    closer = float(deviations["paper", STOCK].max() / deviations["paper", OURS].max())
    ratios = {
        "Paper size: speed against the fastest float32 engine": (floats / ours, 2.5),
        "Paper size: speed against stock INT8": (stock / ours, 1.2),
        "Paper size: stock INT8's worst deviation over ours": (closer, 2.0),
        "Compact size: speed against paper-size stock INT8": (stock / times["compact", OURS], 25.0),
    }
    print_table(
        ["Ratio", "Measured", "Target", "Met"],
        (
            [name, ratio, target, "yes" if ratio >= target else "no"]
            for name, (ratio, target) in ratios.items()
        ),
    )
