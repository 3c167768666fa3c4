import platform
import subprocess
import sys
from itertools import pairwise

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from millside import MillsideError
from millside_compile.learners.job import Job
from millside_compile.nets.fitting import fit_net
from millside_compile.nets.vitnr import ViTNR
from millside_compile.quantise import gate
from millside_compile.quantise.source import load_source, open_session
from millside_compile.tables import read_table

ROWS = np.random.default_rng(0).normal(size=(200, 20))


def run(path, rows):
    session = open_session(onnx.load(path))
    return session.run(None, {session.get_inputs()[0].name: rows.astype(np.float32)})[0]


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node[0].attribute[0].g.node]


def mlp(
    path, *, gemm=False, kind=np.float32, batch="n", flat=False, opset=17, outputs=1, rows=ROWS, **saving
):
    """Writes a user's model in one of many styles, and returns numpy's answers for the rows."""
    random, nodes, constants, name, values = np.random.default_rng(1), [], {}, "x", rows
    for at, (inputs, width) in enumerate(pairwise([20, 32, 32, outputs])):
        w, b = random.normal(size=(inputs, width)) / inputs**0.5, random.normal(size=width)
        if gemm:
            constants |= {f"w{at}": w.T / 2, f"b{at}": b * 4}
            nodes += [
                helper.make_node(
                    "Gemm", [name, f"w{at}", f"b{at}"], [f"y{at}"], alpha=2.0, beta=0.25, transB=1
                )
            ]
        else:
            constants |= {f"w{at}": w}
            nodes += [
                helper.make_node("Constant", [], [f"b{at}"], value=numpy_helper.from_array(b.astype(kind))),
                helper.make_node("MatMul", [name, f"w{at}"], [f"p{at}"]),
                helper.make_node("Add", [f"b{at}", f"p{at}"], [f"y{at}"]),
            ]
        name, values = f"y{at}", values @ w + b
        if at < 2:
            nodes.append(helper.make_node("Relu", [name], [f"r{at}"]))
            name, values = f"r{at}", np.maximum(values, 0)
    nodes.append(
        helper.make_node("ReduceMax", [name], ["y"], axes=[1], keepdims=0)
        if flat
        else helper.make_node("Identity", [name], ["y"])
    )
    element = helper.np_dtype_to_tensor_dtype(np.dtype(kind))
    weights = [numpy_helper.from_array(array.astype(kind), key) for key, array in constants.items()]
    inputs = [helper.make_tensor_value_info("x", element, [batch, 20])]
    if opset < 9:  # as exporters then did
        inputs += [helper.make_tensor_value_info(tensor.name, element, tensor.dims) for tensor in weights]
    output = helper.make_tensor_value_info("y", element, [batch] if flat else [batch, outputs])
    graph = helper.make_graph(nodes, "mlp", inputs, [output], weights)
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8 if opset > 8 else 3
    )
    onnx.save(model, path, **saving)
    return values[:, 0]


@pytest.fixture
def files(tmp_path):
    return tmp_path / "float.onnx", tmp_path / "int8.onnx"


def compile_onnx(source, out, rows, mean_limit, worst_limit, expected=None):
    """By default, the float model's own answers are expected."""
    if expected is None:
        expected = load_source(source, rows.shape[1]).predict(rows)
    model, parity = gate.compile_onnx(source, rows, expected, mean_limit, worst_limit)
    out.write_bytes(model)
    return parity


@pytest.fixture(scope="module")
def vitnr(fit, coils, tmp_path_factory):
    folder = tmp_path_factory.mktemp("vitnr")
    net, rows = fit(epochs=2, batch_size=50), coils[0][:400]
    net.export_onnx(folder / "float.onnx")
    limits = {"mean_limit": 0.1, "worst_limit": 0.5, "expected": net.predict(rows)}
    return (
        net,
        folder / "int8.onnx",
        compile_onnx(folder / "float.onnx", folder / "int8.onnx", rows, **limits),
    )


def test_vitnr_is_all_int8_on_the_fast_operators_and_agrees_on_new_rows(vitnr, coils):
    net, path, parity = vitnr
    assert parity["int8_share"] == 1
    assert operators(path).count("QAttention") == 2
    assert {"LayerNormalization", "Softmax"}.isdisjoint(operators(path))
    onnx.checker.check_model(path)
    deviations = np.abs(run(path, coils[0][400:]) - net.predict(coils[0][400:]))
    assert 0 < deviations.mean() < 0.05
    assert deviations.max() < 0.5


def test_inputs_far_from_those_of_the_gate_are_not_clipped(vitnr):
    net, path, _ = vitnr
    rows = np.array([[150, 0.145, 200, np.nan, 400], [10, 0.105, np.nan, 3, 500]])
    np.testing.assert_allclose(run(path, rows), net.predict(rows), atol=0.5)


def test_a_rows_answer_does_not_depend_on_the_others(vitnr, coils):
    rows = np.vstack([coils[0][:3], np.full(5, 1e6)])
    assert run(vitnr[1], rows).tolist() == [run(vitnr[1], row[None])[0] for row in rows]


def test_the_rewriting_alone_changes_nothing(vitnr, coils, tmp_path):
    limits = {"mean_limit": 2e-4, "worst_limit": 2e-4}
    parity = compile_onnx(vitnr[1].with_name("float.onnx"), tmp_path / "out.onnx", coils[0][:40], **limits)
    assert parity["int8_share"] == 0
    assert "RMSNormalization" in operators(tmp_path / "out.onnx")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it runs this Python on an emulated x86 CPU")
def test_parity_holds_on_a_cpu_without_vnni_where_full_range_weights_overflow(vitnr, coils, tmp_path):
    # The second model has the same weights at twice the range, which shows that this CPU would expose it.
    model = onnx.load(vitnr[1])
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node[0].attribute[0].g.node:
        if node.op_type == "DynamicQuantizeMatMul":
            weights, scales = (numpy_helper.to_array(stored[name]) for name in node.input[1:3])
            doubled = np.clip(weights * 2.0, -127, 127).astype(np.int8)
            for name, array in zip(node.input[1:3], (doubled, scales / 2), strict=True):
                stored[name].CopyFrom(numpy_helper.from_array(array, name))
    paths, rows = [vitnr[1], tmp_path / "full-range.onnx"], coils[0][400:408]
    onnx.save(model, paths[1])
    script = (
        "import sys, numpy, onnxruntime as ort\n"
        "rows = numpy.frombuffer(sys.stdin.buffer.read(), 'f').reshape(-1, 5)\n"
        "options = ort.SessionOptions(); options.intra_op_num_threads = 1\n"
        "for path in sys.argv[1:]:\n"
        "    print(*ort.InferenceSession(path, options).run(None, {'millside:rows': rows})[0])"
    )
    command = ["qemu-x86_64", "-cpu", "Haswell", sys.executable, "-c", script, *paths]
    done = subprocess.run(command, input=rows.astype("f").tobytes(), capture_output=True, check=True)
    ours, full_range = np.abs(np.loadtxt(done.stdout.splitlines()) - vitnr[0].predict(rows))
    assert ours.mean() < 0.1
    assert ours.max() < 0.5
    assert full_range.mean() > 3 * ours.mean()


@pytest.mark.parametrize(
    "style",
    [
        {},
        {"gemm": True},
        {"kind": np.float64},
        {"kind": np.float64, "gemm": True},
        {"batch": 1},
        {"batch": 4, "gemm": True},
        {"flat": True},
        {"opset": 8, "gemm": True},
        {"save_as_external_data": True, "location": "weights.bin"},
    ],
    ids=str,
)
def test_a_users_model_compiles_however_it_was_exported(style, files):
    expected = mlp(files[0], **style)
    parity = compile_onnx(*files, ROWS, mean_limit=0.03, worst_limit=0.15)
    assert parity["int8_share"] == 1
    deviations = np.abs(run(files[1], ROWS) - expected)
    assert deviations.shape == (200,)
    assert (deviations.mean(), deviations.max()) == pytest.approx((parity["mean"], parity["worst"]), abs=1e-5)


def test_a_model_whose_shapes_cannot_be_inferred_compiles(files):
    expected, model = mlp(files[0]), onnx.load(files[0])
    # As scikit-learn's exporter writes it, with a scaler from the machine learning operators in front.
    model.graph.input[0].name = "raw"
    model.graph.node.insert(
        0, helper.make_node("Scaler", ["raw"], ["x"], domain="ai.onnx.ml", offset=[0.0], scale=[1.0])
    )
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    onnx.save(model, files[0])
    assert compile_onnx(*files, ROWS, mean_limit=0.03, worst_limit=0.15, expected=expected)["int8_share"] == 1


def test_only_as_many_layers_stay_in_float_as_the_limits_need(files):
    mlp(files[0])
    loose = compile_onnx(*files, ROWS, mean_limit=1, worst_limit=1)
    tight = compile_onnx(*files, ROWS, mean_limit=1.35 * loose["mean"], worst_limit=1)
    assert 0 < tight["int8_share"] < 1
    assert tight["mean"] < loose["mean"]


def test_a_gap_never_becomes_a_plausible_answer(files):
    mlp(files[0])
    rows = ROWS.copy()
    rows[0, 5] = np.nan
    compile_onnx(*files, rows, mean_limit=1, worst_limit=1)
    assert np.isnan(run(files[1], rows[:2])).tolist() == [True, False]


def test_a_model_that_fills_some_gaps_gives_no_answer_for_the_others(files):
    mlp(files[0])
    model = onnx.load(files[0])
    model.graph.node[1].input[0] = "filled"
    fill = np.r_[0, np.full(19, np.nan)].astype(np.float32)
    model.graph.initializer.append(numpy_helper.from_array(fill, "fill"))
    model.graph.node.insert(0, helper.make_node("IsNaN", ["x"], ["gap"]))
    model.graph.node.insert(1, helper.make_node("Where", ["gap", "fill", "x"], ["filled"]))
    onnx.save(model, files[0])
    compile_onnx(*files, ROWS, mean_limit=1, worst_limit=1)
    assert np.isnan(run(files[1], np.where(np.eye(2, 20), np.nan, ROWS[:2]))).tolist() == [False, True]


def test_a_model_that_disagrees_with_its_source_is_refused(files):
    expected = mlp(files[0])
    expected[7] += 1
    with pytest.raises(MillsideError, match=r"fails the parity gate.* 1 at worst \(limit 0.5\)"):
        compile_onnx(*files, ROWS, mean_limit=0.1, worst_limit=0.5, expected=expected)


def test_a_model_with_several_answers_is_refused(files):
    mlp(files[0], outputs=3)
    with pytest.raises(MillsideError, match="gives 3 float32 value"):
        load_source(files[0], 20).predict(ROWS)


def lose_weights(path):
    mlp(path, save_as_external_data=True, location="weights.bin")
    path.with_name("weights.bin").unlink()


@pytest.mark.parametrize(
    ("write", "rows", "message"),
    [
        (mlp, ROWS[:, :19], "takes 20 inputs, and the data has 19"),
        (mlp, ROWS * np.nan, "no complete row"),
        (lambda path: mlp(path, kind=np.int32), ROWS, "must be a float or double tensor"),
        (lambda path: path.write_text("tree\nversion=v4"), ROWS, "damaged, or of an unknown kind"),
        (lambda path: path.write_bytes(b""), ROWS, "0 input"),
        (lose_weights, ROWS, "weights.bin"),
    ],
)
def test_an_unfit_model_is_refused_with_the_cause(write, rows, message, files):
    write(files[0])
    with pytest.raises(MillsideError, match=f"cannot compile .*float.onnx: .*{message}"):
        gate.compile_onnx(files[0], rows, np.zeros(len(rows)), 1, 1)


@pytest.mark.parametrize(
    ("file", "label", "inputs"),
    [
        ("gas-turbine/gt_2011.csv", "NOX", "AT AP AH AFDP GTEP TIT TAT CDP"),
        ("pilot-mill/passes.csv", "roll_force", "material pass in_temperature out_temperature"),
    ],
)
def test_networks_of_measured_data_pass_the_default_gate_mostly_in_int8(
    file, label, inputs, public_data, files
):
    table = read_table([public_data / file])
    table = table.take(np.flatnonzero(~np.isnan(table.require(label)))[:1500])
    columns, y = [table.require(name) for name in inputs.split()], table.require(label)
    categories = {at: len(set(column)) for at, column in enumerate(columns) if column.dtype == object}
    x = np.column_stack([np.unique(c, return_inverse=True)[1] if c.dtype == object else c for c in columns])
    net = fit_net(ViTNR, Job(x, y, {"epochs": 3}, categories=categories))
    net.export_onnx(files[0])
    limits = {"mean_limit": 0.01 * y.std(), "worst_limit": 0.05 * y.std(), "expected": net.predict(x[::3])}
    assert compile_onnx(*files, x[::3], **limits)["int8_share"] > 0.5
