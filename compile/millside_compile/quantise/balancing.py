"""Centres and scales each input of a layer before it is rounded to a byte, and undoes that in the weights.

All inputs of a layer share one scale, so a large constant part in any of them wastes the 256 steps. In a
transformer the change costs no time, as it goes into the weights of the step before. In float it changes
nothing.
"""

import copy

import numpy as np
import onnx

from millside_compile.quantise.graph import Graph, Layer, options_of
from millside_compile.quantise.source import Floats, Source

TOKENS_KEPT = 16


def sample_inputs(source: Source, simple: onnx.ModelProto, graph: Graph, rows: Floats) -> dict[str, Floats]:
    """What the layers get from these rows, as [rows, tokens, inputs], by the name of the tensor."""
    probe = copy.deepcopy(simple)
    seen: dict[str, list[Floats]] = {layer.input: [] for layer in graph.layers}
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in seen)
    random = np.random.default_rng(0)
    for _, *tensors in source.run(probe, rows):
        for samples, tensor in zip(seen.values(), tensors, strict=True):
            tokens = tensor.reshape(-1, tensor.shape[-1])
            samples.append(tokens[random.permutation(len(tokens))[:TOKENS_KEPT]])
    return {name: np.stack(samples) for name, samples in seen.items()}


def balance(graph: Graph, layer: Layer, seen: Floats) -> Floats:
    """Balances the layer if that is worth it, and returns its inputs as they then are."""
    shift, variance = seen.mean((0, 1), dtype=float), seen.var((0, 1), dtype=float)
    if not variance.any():
        return seen
    # An input that hardly moved here may move later, and must not then crowd out the others.
    gain = (variance + 0.1 * np.median(variance[variance > 0])) ** -0.5
    balanced, weights = ((seen - shift) * gain).astype(np.float32), layer.weights / gain[:, None]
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
    if writer.op_type != "LayerNormalization" or options_of(writer).get("axis", -1) != -1:
        return False
    own = [name for name in writer.input[1:] if name in graph.constants and len(graph.readers[name]) == 1]
    if len(own) == 2:
        scale, bias = (graph.constants[name] for name in own)
        graph.constants[own[0]] = (scale * gain).astype(scale.dtype)
        graph.constants[own[1]] = ((bias - shift) * gain).astype(bias.dtype)
    return len(own) == 2
