"""Finds a graph's dense layers and rewrites them in INT8.

Weights get one scale for each output and only 7 bits: without VNNI, x86 adds two products of a byte and
a weight in 16 bits, which 2 x 255 x 127 overflows and 2 x 255 x 64 does not. Activations get their scale
from each call, so no input is clipped for being unlike the rows seen here.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

LARGEST_WEIGHT = 64
RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's fused operators

# What follows the query, key and value layer of ViTNR's attention.
_ATTENTION = Counter(Reshape=2, Transpose=3, Split=1, Squeeze=3, MatMul=2, Mul=1, Softmax=1)


@dataclass(frozen=True, eq=False)
class Layer:
    nodes: list[onnx.NodeProto]  # from the product to the last node that the INT8 form replaces
    weights: NDArray[np.floating]  # [inputs, outputs]
    bias: NDArray[np.floating]
    heads: int = 0  # of the attention that it includes, if any


class Graph:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        self.readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self.readers[name].append(node)

    def dense_layers(self) -> list[Layer]:
        """All but thin layers with next to no weights: the first and last, which cost little and hurt most."""
        layers = [self._with_attention(layer) for node in self.graph.node if (layer := self._dense(node))]
        total = sum(layer.weights.size for layer in layers)
        return [layer for layer in layers if min(layer.weights.shape) > 16 or layer.weights.size > total / 50]

    def _dense(self, node: onnx.NodeProto) -> Layer | None:
        if node.op_type not in ("MatMul", "Gemm") or node.input[1] not in self.constants:
            return None
        options = {option.name: helper.get_attribute_value(option) for option in node.attribute}
        weights, nodes = self.constants[node.input[1]], [node]
        if weights.ndim != 2 or weights.dtype not in (np.float32, np.float64) or options.get("transA"):
            return None
        weights = (weights.T if options.get("transB") else weights) * options.get("alpha", 1.0)
        bias = np.zeros(weights.shape[1])
        if len(node.input) > 2 and node.input[2]:
            given = self.constants.get(node.input[2])
            if given is None or given.shape not in ((), (1,), bias.shape, (1, *bias.shape)):
                return None
            bias += options.get("beta", 1.0) * given.reshape(-1)
        elif len(after := self.readers[node.output[0]]) == 1 and after[0].op_type == "Add":
            for name in after[0].input:
                if name in self.constants and self.constants[name].shape == bias.shape:
                    bias, nodes = bias + self.constants[name], [node, *after]
        return Layer(nodes, weights, bias)

    def _with_attention(self, layer: Layer) -> Layer:
        """The layer with the attention that follows it, for which ONNX Runtime has one fused operator."""
        found = list(self.readers[layer.nodes[-1].output[0]])
        if [node.op_type for node in found] != ["Reshape"] or layer.weights.dtype != np.float32:
            return layer
        shape = self.constants.get(found[0].input[1], np.zeros(0))  # rows, tokens, 3, heads, size
        for node in found:
            if (node is found[0] or node.op_type != "Reshape") and len(found) <= _ATTENTION.total():
                for name in node.output:
                    found += [reader for reader in self.readers[name] if reader not in found]
        if len(shape) != 5 or shape[2] != 3 or Counter(node.op_type for node in found) != _ATTENTION:
            return layer
        last_reshape_last = sorted(found, key=lambda node: node.op_type == "Reshape")
        return Layer(layer.nodes + last_reshape_last, layer.weights, layer.bias, heads=int(shape[3]))

    def rewritten(self, layers: Collection[Layer]) -> tuple[list[onnx.NodeProto], list[onnx.TensorProto]]:
        """The nodes and the weights, with these layers in INT8."""
        replaced = {node.output[0] for layer in layers for node in layer.nodes}
        starts = {layer.nodes[0].output[0]: layer for layer in layers}
        nodes, weights = [], []
        for node in self.graph.node:
            if layer := starts.get(node.output[0]):
                own_nodes, own_weights = _in_int8(layer)
                nodes += own_nodes
                weights += own_weights
            elif node.output[0] not in replaced:
                nodes.append(self._unfusable(node))
        unused = {name for layer in layers for node in layer.nodes for name in node.input}
        unused -= {name for node in nodes for name in node.input}
        return nodes, weights + [tensor for tensor in self.graph.initializer if tensor.name not in unused]

    def _unfusable(self, node: onnx.NodeProto) -> onnx.NodeProto:
        """ONNX Runtime fuses Add and LayerNormalization into a kernel six times slower than the two."""
        readers = [reader.op_type for reader in self.readers[node.output[0]]]
        fusable = node.op_type == "Add" and "LayerNormalization" in readers
        return helper.make_node("Sum", node.input, node.output) if fusable else node


def _in_int8(layer: Layer) -> tuple[list[onnx.NodeProto], list[onnx.TensorProto]]:
    x, y = layer.nodes[0].input[0], layer.nodes[-1].output[0]
    scales = np.maximum(np.abs(layer.weights).max(0), 1e-20) / LARGEST_WEIGHT
    arrays = {
        f"{y}.weights": np.rint(layer.weights / scales).astype(np.int8),
        f"{y}.scales": scales.astype(np.float32),
        f"{y}.bias": layer.bias.astype(np.float32),
    }
    weights, scale, bias = arrays
    if layer.heads:
        x8, x_scale, x_zero = f"{y}.x8", f"{y}.x_scale", f"{y}.x_zero"
        operands = [x8, weights, bias, x_scale, scale, "", x_zero]
        nodes = [
            helper.make_node("DynamicQuantizeLinear", [x], [x8, x_scale, x_zero]),
            helper.make_node("QAttention", operands, [y], domain=RUNTIME, num_heads=layer.heads),
        ]
    else:
        # For a float model the casts do nothing, and ONNX Runtime drops them.
        operands = [f"{y}.x32", weights, scale, "", bias]
        nodes = [
            helper.make_node("Cast", [x], [f"{y}.x32"], to=onnx.TensorProto.FLOAT),
            helper.make_node("DynamicQuantizeMatMul", operands, [f"{y}.y32"], domain=RUNTIME),
            helper.make_node(
                "Cast", [f"{y}.y32"], [y], to=helper.np_dtype_to_tensor_dtype(layer.weights.dtype)
            ),
        ]
    return nodes, [numpy_helper.from_array(array, name) for name, array in arrays.items()]
