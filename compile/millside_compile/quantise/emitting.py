"""Writes the compiled model.

Activations get their scale afresh on each call, so none is clipped for being unlike the rows seen here.
The whole graph sits in a loop over rows, so that one row's scales can never depend on another row.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from millside_compile.quantise.graph import Graph, Layer, names_read
from millside_compile.quantise.rounding import Rounded
from millside_compile.quantise.source import FloatModel

RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's fused operators
ROWS, ROW, PREDICTIONS = "millside:rows", "millside:row", "millside:predictions"


class Writer:
    """Collects nodes. An operand is a tensor's name, or an array that becomes a constant."""

    def __init__(self, constants: Mapping[str, NDArray[Any]]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants = dict(constants)

    def add(self, operator: str, *operands: str | NDArray[Any], out: str = "", **options: Any) -> str:
        name = f"millside:{len(self.nodes)}"
        inputs = [part if isinstance(part, str) else f"{name}.{at}" for at, part in enumerate(operands)]
        for key, part in zip(inputs, operands, strict=True):
            if not isinstance(part, str):
                self.constants[key] = part
        self.nodes.append(helper.make_node(operator, inputs, [out or name], **options))
        return out or name


def emit(
    source: FloatModel, graph: Graph, in_int8: Mapping[Layer, Rounded], probes: Sequence[Layer] = ()
) -> onnx.ModelProto:
    """A model from float32 [n, inputs] to n answers, whatever shapes and types the source has.

    The inputs of the layers in `probes` become further outputs.
    """
    writer, given = Writer(graph.constants), graph.input
    places = np.tile(np.arange(source.inputs), source.shape[0]).reshape(source.shape)
    batch = writer.add("Gather", ROW, places)
    writer.add("Cast", batch, to=given.type.tensor_type.elem_type, out=given.name)
    _write_graph(writer, graph, in_int8)
    answers = writer.add("Reshape", graph.output, np.array([-1]))
    answer = writer.add("Gather", writer.add("Cast", answers, to=TensorProto.FLOAT), np.array(0))
    if source.needed:
        # Rounding to bytes would turn a NaN into a plausible number. This adds 0, or NaN if these have one.
        needed = writer.add("Gather", ROW, np.array(source.needed))
        gap = writer.add("ReduceSum", writer.add("Sub", needed, needed), keepdims=0)
        answer = writer.add("Add", answer, gap)
    outputs = [_floats(answer, [])]  # a loop's outputs need a known rank
    for layer in probes:
        tokens = writer.add("Reshape", layer.input, np.array([-1, len(layer.weights)]))
        outputs.append(_floats(writer.add("Cast", tokens, to=TensorProto.FLOAT), [None, len(layer.weights)]))
    return _in_loop(writer, graph, source.inputs, outputs)


def _in_loop(
    writer: Writer, graph: Graph, inputs: int, outputs: list[onnx.ValueInfoProto]
) -> onnx.ModelProto:
    row = helper.make_graph(writer.nodes, "row", [_floats(ROW, [inputs])], outputs)
    stacked = [_floats(PREDICTIONS, ["rows"]), *(_floats(f"{more.name}.stacked") for more in outputs[1:])]
    loop = helper.make_node("Scan", [ROWS], [tensor.name for tensor in stacked], body=row, num_scan_inputs=1)
    used = set(names_read(loop))
    weights = [
        numpy_helper.from_array(array, name) for name, array in writer.constants.items() if name in used
    ]
    whole = helper.make_graph([loop], "rows", [_floats(ROWS, ["rows", inputs])], stacked, weights)
    domains = sorted({node.domain for node in writer.nodes})
    opsets = [helper.make_opsetid(domain, graph.opsets[domain]) for domain in domains]
    return helper.make_model(whole, opset_imports=opsets, ir_version=10, producer_name="millside")


def _floats(name: str, shape: list[int | str | None] | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def _write_graph(writer: Writer, graph: Graph, in_int8: Mapping[Layer, Rounded]) -> None:
    starts = {layer.nodes[0].output[0]: layer for layer in graph.dense}
    replaced = {node.output[0] for layer in graph.dense for node in layer.nodes}
    replaced |= {node.output[0] for layer in in_int8 for node in layer.attention}
    for node in graph.nodes:
        readers = [reader.op_type for reader in graph.readers[node.output[0]]]
        if layer := starts.get(node.output[0]):
            _write_layer(writer, layer, in_int8.get(layer))
        elif node.output[0] in replaced:
            continue
        elif node.op_type == "Add" and {"LayerNormalization", "RMSNormalization"} & set(readers):
            # ONNX Runtime would fuse these two into a kernel that is six times slower than they are.
            writer.add("Sum", *node.input, out=node.output[0])
        else:
            writer.nodes.append(node)


def _write_layer(writer: Writer, layer: Layer, rounded: Rounded | None) -> None:
    x = layer.input
    if layer.shift_and_gain:
        shift, gain = (part.astype(layer.kind) for part in layer.shift_and_gain)
        x = writer.add("Mul", writer.add("Sub", x, shift), gain)
    if rounded is None:
        product = writer.add("MatMul", x, layer.weights.astype(layer.kind))
        writer.add("Add", product, layer.bias.astype(layer.kind), out=layer.nodes[-1].output[0])
    elif layer.heads:
        x = writer.add("DynamicQuantizeLinear", x)
        scale, zero = f"{x}.scale", f"{x}.zero"
        writer.nodes[-1].output.extend([scale, zero])
        operands = (x, rounded.weights, rounded.bias, scale, rounded.scales, "", zero)
        writer.add("QAttention", *operands, domain=RUNTIME, num_heads=layer.heads, out=layer.output)
    else:
        # For a float model the casts do nothing, and ONNX Runtime drops them.
        x = writer.add("Cast", x, to=TensorProto.FLOAT)
        y = writer.add(
            "DynamicQuantizeMatMul", x, rounded.weights, rounded.scales, "", rounded.bias, domain=RUNTIME
        )
        writer.add("Cast", y, to=helper.np_dtype_to_tensor_dtype(layer.kind), out=layer.output)
