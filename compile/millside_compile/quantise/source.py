"""A float ONNX model as a user or the training loop wrote it."""

import math
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx.inliner import inline_local_functions

from millside.bundle.engines import Floats
from millside.errors import MillsideError

MAX_BYTES = 2**30
_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)
_TAKE_GAPS = {"IsNaN", "Imputer", "TreeEnsemble", "TreeEnsembleRegressor"}


def open_session(model: onnx.ModelProto, simplified_to: Path | None = None) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # its errors come as exceptions too
    if simplified_to:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(simplified_to)
    # These two would hide the patterns that `graph` looks for behind more reshapes and transposes.
    unwanted = {"MatMulAddFusion", "TransposeOptimizer"} if simplified_to else None
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"], disabled_optimizers=unwanted
    )


@dataclass(frozen=True)
class FloatModel:
    model: onnx.ModelProto
    shape: tuple[int, ...]  # of its input; the first is 1 unless the batch size is fixed
    needed: tuple[int, ...] = ()  # the inputs without which its answer means nothing

    @property
    def inputs(self) -> int:
        return math.prod(self.shape[1:])

    def predict(self, rows: Floats) -> Floats:
        """The model's own answers, a row at a time. A fixed batch is filled with copies of the row."""
        session, given = open_session(self.model), self.model.graph.input[0]
        kind = onnx.helper.tensor_dtype_to_np_dtype(given.type.tensor_type.elem_type)
        batches = (np.tile(row, self.shape[0]).reshape(self.shape).astype(kind) for row in rows)
        answers = [session.run(None, {given.name: batch})[0] for batch in batches]
        if answers[0].size != self.shape[0] or answers[0].dtype.kind != "f":
            raise MillsideError(
                f"it gives {answers[0].size // self.shape[0]} {answers[0].dtype} value(s) for a row, "
                "and a regression model gives one float"
            )
        return np.array([answer.flat[0] for answer in answers], dtype=np.float64)

    def with_needs(self, rows: Floats) -> "FloatModel":
        """Finds `needed` by leaving out each input of a typical row: a model may fill only some gaps."""
        fine = np.zeros(self.inputs, bool)
        if any(node.op_type in _TAKE_GAPS for node in self.model.graph.node):
            typical = np.median(np.nan_to_num(rows), axis=0)
            fine = np.isfinite(self.predict(np.where(np.eye(self.inputs), np.nan, typical)))
        return replace(self, needed=tuple(np.flatnonzero(~fine).tolist()))

    def simplified(self) -> onnx.ModelProto:
        """The model for its one shape, with constants folded, so that every weight is an initializer."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        for dim, size in zip(model.graph.input[0].type.tensor_type.shape.dim, self.shape, strict=True):
            dim.dim_value = size
        del model.graph.value_info[:]
        with tempfile.TemporaryDirectory() as folder:
            open_session(model, Path(folder, "simple.onnx"))
            return onnx.load(Path(folder, "simple.onnx"))


def load_source(path: Path, inputs: int) -> FloatModel:
    """`inputs` is the width of the rows at hand, which a model may leave open. It is 0 if there are none."""
    model = onnx.load(path, format="protobuf", load_external_data=False)
    size = sum(4 * math.prod(weights.dims) for weights in model.graph.initializer)
    if size > MAX_BYTES:
        raise MillsideError(f"its weights take {size:,} bytes, and the limit is {MAX_BYTES:,}")
    onnx.load_external_data_for_model(model, str(path.parent))
    graph = model.graph
    # Old exporters list the weights among the inputs, and they then count as variables.
    weights = {tensor.name for tensor in graph.initializer}
    for listed in [given for given in graph.input if given.name in weights]:
        graph.input.remove(listed)
    model.ir_version = max(model.ir_version, 7)
    if len(graph.input) != 1 or len(graph.output) != 1:
        raise MillsideError(
            f"it has {len(graph.input)} input(s) and {len(graph.output)} output(s), and must have one of "
            "each. Fit it on an array of numbers in place of a data frame, and export it with that array: "
            "skl2onnx.to_onnx(model, rows[:1]). A ColumnTransformer then takes positions, not names"
        )
    if any(not opset.domain and opset.version < 9 for opset in model.opset_import):
        model = onnx.version_converter.convert_version(model, 13)
    given = graph.input[0].type.tensor_type
    if given.elem_type not in _FLOATS or len(given.shape.dim) < 2:
        raise MillsideError("its input must be a float or double tensor of shape [rows, inputs]")
    batch, *sizes = (max(dim.dim_value, 0) for dim in given.shape.dim)
    source = FloatModel(inline_local_functions(model), (batch or 1, *(size or inputs for size in sizes)))
    if not source.inputs:
        raise MillsideError("its number of inputs is left open: name them with --inputs")
    if inputs and source.inputs != inputs:
        raise MillsideError(f"it takes {source.inputs} inputs, and the data has {inputs}")
    return source
