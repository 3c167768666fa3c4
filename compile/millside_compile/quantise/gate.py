"""The parity gate: as many layers in INT8 as leave the answers within the limits."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

from millside.bundle.engines import Floats
from millside.errors import MillsideError
from millside_compile.errors import naming
from millside_compile.quantise.balancing import balance, sample_inputs
from millside_compile.quantise.centring import centre_stream
from millside_compile.quantise.emitting import ROWS, emit
from millside_compile.quantise.graph import Graph, Layer
from millside_compile.quantise.rounding import round_layer
from millside_compile.quantise.source import FloatModel, load_source, open_session

AIM = 0.7  # of the limits: the rest is left for the rows that the gate never sees
CALIBRATION_ROWS = 200
RANKING_ROWS = 48

Attempt = tuple[onnx.ModelProto, Floats, float]  # a model, its deviations, and the share of weights in INT8


def compile_onnx(
    source: Path, rows: Floats, expected: Floats, mean_limit: float, worst_limit: float
) -> tuple[bytes, dict[str, float]]:
    """The INT8 model, if it gives the `expected` answers on `rows`.

    With it come the mean and worst deviation, and the share of the large dense layers' weights in INT8.
    """
    with naming(source):
        loaded = load_source(source, rows.shape[1]).with_needs(rows)
        usable = np.isfinite(rows[:, list(loaded.needed)]).all(1)
        if not usable.any():
            raise MillsideError("the data has no complete row to check it on")
        if unanswered := np.sum(~np.isfinite(expected[usable])):
            raise MillsideError(f"its answer is not a number on {unanswered} rows of the data")
        for model, deviations, share in _attempts(loaded, rows[usable], expected[usable]):
            mean, worst = float(deviations.mean()), float(deviations.max())
            room = AIM if share else 1  # in float, there is nothing more to give up
            if mean <= room * mean_limit and worst <= room * worst_limit:
                return model.SerializeToString(), {"mean": mean, "worst": worst, "int8_share": share}
        raise MillsideError(
            f"it fails the parity gate even in float: it is off by {mean:.3g} on average (limit "
            f"{mean_limit:.3g}) and {worst:.3g} at worst (limit {worst_limit:.3g})"
        )


def _attempts(source: FloatModel, rows: Floats, wanted: Floats) -> Iterator[Attempt]:
    """With all layers in INT8, and then with ever fewer, down to none."""
    graph = Graph(source.simplified())
    centre_stream(graph)
    layers = graph.layers
    # At most a quarter of the rows shape the model, so that the gate also checks rows that are new to it.
    samples = sample_inputs(source, graph, rows[:: max(4, len(rows) // CALIBRATION_ROWS)])
    seen = {layer: np.concatenate(balance(graph, layer, samples[layer])) for layer in layers}
    rounded = {layer: round_layer(layer.weights, layer.bias, seen[layer]) for layer in layers}

    def attempt(in_int8: list[Layer], chosen: slice | list[int] = slice(None)) -> Attempt:
        model = emit(source, graph, {layer: rounded[layer] for layer in in_int8})
        answers = open_session(model).run(None, {ROWS: rows[chosen].astype(np.float32)})
        sizes = [sum(layer.weights.size for layer in some) for some in (in_int8, layers)]
        return model, np.nan_to_num(abs(answers[0] - wanted[chosen]), nan=np.inf), sizes[0] / max(sizes[1], 1)

    model, deviations, share = attempt(layers)
    yield model, deviations, share
    # The worst rows and a spread of the others show how much harm each layer does alone.
    order = np.argsort(-deviations).tolist()
    telling = order[: RANKING_ROWS // 3] + order[:: max(1, len(order) // RANKING_ROWS)]
    ranked = sorted(layers, key=lambda layer: -np.square(attempt([layer], telling)[1]).mean())
    in_float = 0
    while in_float < len(ranked):
        in_float += 1 + in_float // 3
        yield attempt(ranked[in_float:])
