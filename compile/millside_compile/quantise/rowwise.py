"""Wraps a graph in a loop over rows, so that one row's scales can never depend on another row."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from millside_compile.quantise.layers import RUNTIME
from millside_compile.quantise.source import Source


def row_by_row(
    source: Source, simple: onnx.ModelProto, nodes: list[onnx.NodeProto], weights: list[TensorProto]
) -> onnx.ModelProto:
    """A model from float32 [n, inputs] to n answers, whatever shapes and types the source has."""
    given, answer = simple.graph.input[0], simple.graph.output[0]
    constants = {
        "millside:copies": np.tile(np.arange(source.inputs), source.shape[0]).reshape(source.shape),
        "millside:flat": np.array([-1]),
        "millside:first": np.array(0),
    }
    before = [
        helper.make_node("Gather", ["millside:row", "millside:copies"], ["millside:batch"]),
        helper.make_node("Cast", ["millside:batch"], [given.name], to=given.type.tensor_type.elem_type),
    ]
    after = [
        helper.make_node("Reshape", [answer.name, "millside:flat"], ["millside:answers"]),
        helper.make_node("Cast", ["millside:answers"], ["millside:floats"], to=TensorProto.FLOAT),
        helper.make_node("Gather", ["millside:floats", "millside:first"], ["millside:answer"]),
    ]
    if not source.takes_gaps:
        # Rounding to bytes would turn a NaN into a plausible number. This adds 0, or NaN if the row has one.
        after += [
            helper.make_node("Sub", ["millside:row", "millside:row"], ["millside:zeros"]),
            helper.make_node("ReduceSum", ["millside:zeros"], ["millside:zero"], keepdims=0),
            helper.make_node("Add", ["millside:answer", "millside:zero"], ["millside:checked"]),
        ]
    row = helper.make_graph(
        before + nodes + after,
        "row",
        [_floats("millside:row", source.inputs)],
        [_floats(after[-1].output[0])],
    )
    graph = helper.make_graph(
        [helper.make_node("Scan", ["millside:rows"], ["millside:predictions"], body=row, num_scan_inputs=1)],
        "rows",
        [_floats("millside:rows", "rows", source.inputs)],
        [_floats("millside:predictions", "rows")],
        weights
        + [numpy_helper.from_array(array.astype(np.int64), name) for name, array in constants.items()],
    )
    domains = {node.domain for node in nodes} | {"", RUNTIME}
    opsets = [opset for opset in simple.opset_import if opset.domain in domains]
    return helper.make_model(
        graph, opset_imports=opsets, ir_version=simple.ir_version, producer_name="millside"
    )


def _floats(name: str, *shape: int | str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
