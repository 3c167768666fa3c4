"""Replaces a transformer's layer normalisations by RMS normalisations, which take half the time.

A normalisation first subtracts its input's mean. If all that is added into the residual stream has a mean of
zero, so has the stream, and that step can go. In float this changes nothing.
"""

import numpy as np

from millside_compile.quantise.graph import Graph, Layer, is_plain_norm


def centre_stream(graph: Graph) -> None:
    """Does nothing unless the normalisations are all that read the stream."""
    norms = [node for node in graph.nodes if node.op_type == "LayerNormalization"]
    layers = {layer.output: layer for layer in graph.dense if not layer.heads}
    stream, sums = list({norm.input[0] for norm in norms}), []
    for name in stream:
        if name in layers or (name in graph.constants and graph.constants[name].ndim):
            continue
        if name not in graph.writers or graph.writers[name].op_type != "Add":
            return
        sums.append(graph.writers[name])
        stream += [part for part in sums[-1].input if part not in stream]
    takers = [_taker(graph, norm.output[0]) for norm in norms]
    closed = all(reader in norms or reader in sums for name in stream for reader in graph.readers[name])
    plain = all(is_plain_norm(graph, norm) for norm in norms)
    if graph.opsets[""] < 20 or not (closed and all(takers) and plain):
        return
    for name in stream:
        if layer := layers.get(name):
            layer.weights = layer.weights - layer.weights.mean(1, keepdims=True)
            layer.bias = layer.bias - layer.bias.mean()
        elif name in graph.constants:
            graph.constants[name] = graph.constants[name] - graph.constants[name].mean(-1, keepdims=True)
    for norm, taker in zip(norms, filter(None, takers), strict=True):
        # An RMS normalisation has no bias, so the next layer takes it over.
        shift = np.resize(graph.constants[norm.input.pop()], len(taker.weights))
        taker.bias = taker.bias + shift @ taker.weights
        norm.op_type = "RMSNormalization"
        graph.opsets[""] = max(graph.opsets[""], 23)


def _taker(graph: Graph, name: str) -> Layer | None:
    """The dense layer that alone reads this tensor, as it is or flattened."""
    readers = graph.readers[name]
    if len(readers) == 1 and readers[0].op_type == "Flatten":
        return _taker(graph, readers[0].output[0])
    return next((layer for layer in graph.dense if readers == layer.nodes[:1]), None)
