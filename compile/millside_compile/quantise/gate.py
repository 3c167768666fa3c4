"""The parity gate: as many layers in INT8 as leave the answers within the limits."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from millside.errors import MillsideError
from millside_compile.quantise.balancing import balance, sample_inputs
from millside_compile.quantise.centring import centre_stream
from millside_compile.quantise.emitting import ROWS, emit
from millside_compile.quantise.graph import Graph, Layer
from millside_compile.quantise.rounding import round_layer
from millside_compile.quantise.source import FloatModel, Floats, load_source, open_session

AIM = 0.7  # of the limits: the rest is left for the rows that the gate never sees
CALIBRATION_ROWS = 200
RANKING_ROWS = 48


@dataclass(frozen=True)
class Attempt:
    layers: list[Layer]  # those in INT8
    model: onnx.ModelProto
    deviations: Floats

    def within(self, mean_limit: float, worst_limit: float) -> bool:
        return bool(self.deviations.mean() <= mean_limit and self.deviations.max() <= worst_limit)


def compile_onnx(
    source: Path, rows: Floats, expected: Floats, mean_limit: float, worst_limit: float
) -> tuple[bytes, dict[str, float]]:
    """The INT8 model, if it gives the `expected` answers on `rows`.

    With it come the mean and worst deviation, and the share of the large dense layers' weights in INT8.
    """
    try:
        loaded = load_source(source, rows.shape[1]).with_needs(rows)
        usable = np.isfinite(rows[:, list(loaded.needed)]).all(1)
        if not usable.any():
            raise MillsideError("the data has no complete row to check it on")
        wanted = expected[usable]
        if not np.isfinite(wanted).all():
            raise MillsideError(
                f"its answer is not a number on {np.sum(~np.isfinite(wanted))} rows of the data"
            )
        trial, share = _search(loaded, rows[usable], wanted, (AIM * mean_limit, AIM * worst_limit))
    except Exception as error:  # the errors of onnx, protobuf and ONNX Runtime share no narrower base
        raise MillsideError(f"Cannot compile {source}: {str(error).rstrip('.')}.") from error
    mean, worst = float(trial.deviations.mean()), float(trial.deviations.max())
    if not trial.within(mean_limit, worst_limit):
        raise MillsideError(
            f"{source} fails the parity gate even in float: it is off by {mean:.3g} on average (limit "
            f"{mean_limit:.3g}) and {worst:.3g} at worst (limit {worst_limit:.3g}). Nothing was written."
        )
    return trial.model.SerializeToString(), {"mean": mean, "worst": worst, "int8_share": share}


def _search(
    source: FloatModel, rows: Floats, wanted: Floats, limits: tuple[float, float]
) -> tuple[Attempt, float]:
    graph = Graph(source.simplified())
    centre_stream(graph)
    layers = graph.layers
    # At most a quarter of the rows shape the model, so that the gate also checks rows that are new to it.
    samples = sample_inputs(source, graph, rows[:: max(4, len(rows) // CALIBRATION_ROWS)])
    seen = {layer: np.concatenate(balance(graph, layer, samples[layer])) for layer in layers}
    rounded = {layer: round_layer(layer.weights, layer.bias, seen[layer]) for layer in layers}

    def attempt(layers: list[Layer], chosen: slice | list[int] = slice(None)) -> Attempt:
        model = emit(source, graph, {layer: rounded[layer] for layer in layers})
        answers = open_session(model).run(None, {ROWS: rows[chosen].astype(np.float32)})
        return Attempt(layers, model, np.nan_to_num(np.abs(answers[0] - wanted[chosen]), nan=np.inf))

    trial = attempt(layers)
    if not trial.within(*limits):
        # The worst rows and a spread of the others show how much harm each layer does alone.
        order = np.argsort(-trial.deviations).tolist()
        telling = order[: RANKING_ROWS // 3] + order[:: max(1, len(order) // RANKING_ROWS)]
        ranked = sorted(layers, key=lambda layer: -np.square(attempt([layer], telling).deviations).mean())
        in_float = 0
        while trial.layers and not trial.within(*limits):
            in_float += 1 + in_float // 3
            trial = attempt(ranked[in_float:])
    sizes = [sum(layer.weights.size for layer in some) for some in (trial.layers, layers)]
    return trial, sizes[0] / max(sizes[1], 1)
