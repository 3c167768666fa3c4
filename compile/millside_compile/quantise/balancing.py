"""Centres and scales each input of a layer before it is rounded to a byte, and undoes that in the weights.

All inputs of a layer share one scale, so a large constant part in any of them wastes the 256 steps. In a
transformer the change costs no time, as it goes into the weights of the step before. In float it changes
nothing.
"""

import numpy as np

from millside.bundle.engines import Floats
from millside_compile.quantise.emitting import ROWS, emit
from millside_compile.quantise.graph import Graph, Layer, is_plain_norm
from millside_compile.quantise.source import FloatModel, open_session

TOKENS_KEPT = 16


def sample_inputs(source: FloatModel, graph: Graph, rows: Floats) -> dict[Layer, Floats]:
    """What each layer gets from these rows, as [rows, tokens, inputs]."""
    session = open_session(emit(source, graph, {}, graph.layers))
    seen: dict[Layer, list[Floats]] = {layer: [] for layer in graph.layers}
    random = np.random.default_rng(0)
    for row in rows.astype(np.float32):
        for samples, (tokens,) in zip(seen.values(), session.run(None, {ROWS: row[None]})[1:], strict=True):
            samples.append(tokens[random.permutation(len(tokens))[:TOKENS_KEPT]])
    return {layer: np.stack(samples) for layer, samples in seen.items()}


def balance(graph: Graph, layer: Layer, seen: Floats) -> Floats:
    """Balances the layer if that is worth it, and returns its inputs as they then are."""
    writer = graph.writers.get(layer.input)
    shift = seen.mean((0, 1), dtype=float)
    if writer is not None and writer.op_type == "RMSNormalization":  # it has no bias to take a shift
        shift = np.zeros_like(shift)
    variance = np.square(seen - shift).mean((0, 1))
    if not variance.any():
        return seen
    # An input that hardly moved here may move later, and must not then crowd out the others.
    gain = (variance + 0.1 * np.median(variance[variance > 0])) ** -0.5
    balanced: Floats = ((seen - shift) * gain).astype(np.float32)
    weights = layer.weights / gain[:, None]
    if _noise(balanced, weights) > 0.8 * _noise(seen, layer.weights):
        return seen
    if not _fold_into_writer(graph, layer, shift, gain):
        if seen.shape[1] > 1:
            return seen  # two more passes over all tokens would cost too much time
        layer.shift_and_gain = shift, gain
    layer.bias = layer.bias + shift @ layer.weights
    layer.weights = weights
    return balanced


def _noise(seen: Floats, weights: Floats) -> float:
    """In proportion to the error that rounding these inputs leaves in the outputs."""
    return float(np.linalg.norm(np.ptp(seen, axis=(1, 2))) * np.linalg.norm(weights))


def _fold_into_writer(graph: Graph, layer: Layer, shift: Floats, gain: Floats) -> bool:
    writer = graph.writers.get(layer.input)
    if writer is None or len(graph.readers[layer.input]) > 1:
        return False
    for before in graph.layers:
        if before.heads and before.output == layer.input:
            # Attention gives weighted means of its values, so it hands on any shift and gain of theirs.
            values = slice(-len(shift), None)
            before.weights[:, values] *= gain
            before.bias[values] = (before.bias[values] - shift) * gain
            return True
    if not is_plain_norm(graph, writer):
        return False
    # Its scale, and its bias if it has one.
    for name, less in zip(writer.input[1:], (0.0, shift), strict=False):
        graph.constants[name] = ((graph.constants[name] - less) * gain).astype(layer.kind)
    return True
