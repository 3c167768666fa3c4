"""Finds the dense layers in a graph."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from millside.bundle.engines import Floats

# What follows the query, key and value layer of ViTNR's attention.
_ATTENTION = Counter(Reshape=2, Transpose=3, Split=1, Squeeze=3, MatMul=2, Mul=1, Softmax=1)


@dataclass(eq=False)
class Layer:
    """`((input - shift) * gain) @ weights + bias`, and the attention that follows it, if any."""

    nodes: list[onnx.NodeProto]  # the product, and the addition of the bias if that is a node of its own
    weights: Floats  # [inputs, outputs]
    bias: Floats
    kind: np.dtype[Any]
    attention: list[onnx.NodeProto] = field(default_factory=list)
    heads: int = 0
    shift_and_gain: tuple[Floats, Floats] | None = None

    @property
    def input(self) -> str:
        return str(self.nodes[0].input[0])

    @property
    def output(self) -> str:
        return str((self.nodes + self.attention)[-1].output[0])


def options_of(node: onnx.NodeProto) -> dict[str, Any]:
    return {option.name: helper.get_attribute_value(option) for option in node.attribute}


class Graph:
    """A model's nodes and constants in a form that is easy to change."""

    def __init__(self, model: onnx.ModelProto) -> None:
        graph = model.graph
        self.input, self.output = graph.input[0], str(graph.output[0].name)
        self.opsets = {opset.domain: int(opset.version) for opset in model.opset_import}
        self.nodes = list(graph.node)
        self.constants: dict[str, NDArray[Any]] = {
            t.name: numpy_helper.to_array(t) for t in graph.initializer
        }
        self.writers = {name: node for node in self.nodes for name in node.output}
        self.readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in self.nodes:
            for name in names_read(node):
                self.readers[name].append(node)
        self.dense = [layer for node in self.nodes if (layer := self._dense(node))]
        total = sum(layer.weights.size for layer in self.dense)
        # Thin layers with next to no weights are the first and the last, which cost little and hurt most.
        self.layers = [
            layer for layer in self.dense if min(layer.weights.shape) > 16 or layer.weights.size > total / 50
        ]
        for layer in self.layers:
            self._find_attention(layer)

    def _dense(self, node: onnx.NodeProto) -> Layer | None:
        if node.op_type not in ("MatMul", "Gemm") or node.input[1] not in self.constants:
            return None
        options, stored, nodes = options_of(node), self.constants[node.input[1]], [node]
        if stored.ndim != 2 or stored.dtype not in (np.float32, np.float64) or options.get("transA"):
            return None
        weights = (stored.T if options.get("transB") else stored).astype(float) * options.get("alpha", 1.0)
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
        return Layer(nodes, weights, bias, stored.dtype)

    def _find_attention(self, layer: Layer) -> None:
        """ONNX Runtime has one fused operator for the layer and the attention after it."""
        found = list(self.readers[layer.output])
        if [node.op_type for node in found] != ["Reshape"] or layer.kind != np.float32:
            return
        shape = self.constants.get(found[0].input[1], np.zeros(0))  # rows, tokens, 3, heads, size
        for node in found:
            if (node is found[0] or node.op_type != "Reshape") and len(found) <= _ATTENTION.total():
                for name in node.output:
                    found += [reader for reader in self.readers[name] if reader not in found]
        if len(shape) == 5 and shape[2] == 3 and Counter(node.op_type for node in found) == _ATTENTION:
            layer.attention = sorted(found, key=lambda node: node.op_type == "Reshape")  # the closing last
            layer.heads = int(shape[3])


def is_plain_norm(graph: Graph, node: onnx.NodeProto) -> bool:
    """A normalisation over the last axis, whose scale and bias are constants that nothing else reads."""
    own = [name in graph.constants and len(graph.readers[name]) == 1 for name in node.input[1:]]
    whole = {"LayerNormalization": [True, True], "RMSNormalization": [True]}.get(node.op_type)
    return own == whole and len(node.output) == 1 and options_of(node).get("axis", -1) == -1


def names_read(node: onnx.NodeProto) -> list[str]:
    """The node's inputs, and those of the nodes in its branches or loop body."""
    inner = [name for option in node.attribute for other in option.g.node for name in names_read(other)]
    return [*node.input, *inner]
