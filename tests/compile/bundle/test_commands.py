"""`millside compile` and `millside predict`, as users run them."""

import csv
import io
import json
import re
import shutil

import numpy as np
import pyarrow as pa
import pytest
import yaml
from click.testing import CliRunner

from millside import load_bundle
from millside.bundle.manifest import read_manifest
from millside.bundle.signing import generate_key, sign
from millside.cli import millside
from millside.system.files import shipped_folder
from millside_compile.features.card_line import history_line
from tests.compile.trees.models import rows, train_folder, train_lightgbm, train_xgboost, write_rows


def run(*arguments):
    result = CliRunner().invoke(millside, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result


def fails(cause, *arguments):
    result = CliRunner().invoke(millside, list(map(str, arguments)))
    assert result.exit_code == 1 and not result.stdout, result.output
    assert re.search(cause, result.stderr) and "unexpected" not in result.stderr, result.stderr


def output(*arguments):
    return list(csv.reader(io.StringIO(run("predict", *arguments).stdout)))


def predictions(*arguments):
    header, *body = output(*arguments)
    assert header[-1] == "prediction"
    return [float(row[-1]) for row in body]


def line_file(folder, inputs):
    plc = {"url": "opc.tcp://127.0.0.1:4840", "namespace": "urn:plc", "trigger": "s=T", "coil_id": "s=C"}
    plc["inputs"] = {name: {"node": f"s={name}"} | keys for name, keys in inputs.items()}
    line = {"line": "cgl2", "plc": plc, "setpoint": {"law": "direct", "limits": [0, 100]}}
    (folder / "line.yaml").write_text(yaml.safe_dump(line, sort_keys=False))
    return folder / "line.yaml"


def test_a_lightgbm_file_states_its_own_ranges(model):
    inputs = read_manifest(model.bundle).card.inputs
    np.testing.assert_array_equal(
        [(spec.low, spec.high) for spec in inputs], np.c_[model.x.min(0), model.x.max(0)]
    )


@pytest.mark.parametrize("share", [0.02, 0.1, 0.3])
def test_dead_readings_in_a_users_own_rows_do_not_widen_the_range(tmp_path, share):
    dice = np.random.default_rng(1)
    x = dice.uniform([900, 60], [1600, 120], (600, 2))
    y = x[:, 0] / 100 + x[:, 1]
    x[: round(600 * share), 0] = dice.uniform(0, 3, round(600 * share))
    file, _ = train_lightgbm(tmp_path, x, y, names=["width", "speed"])
    table = write_rows(tmp_path / "t.csv", x, ["width", "speed"])
    assert "may be a dead sensor's" in run("compile", file, "--data", table, "--out", tmp_path / "b").stderr
    assert read_manifest(tmp_path / "b").card.inputs[0].low == pytest.approx(900, abs=10)


def test_columns_are_found_whatever_their_order_case_and_separator(model, tmp_path):
    names = [f" {name.upper()}" for name in reversed(model.names)]
    table = write_rows(tmp_path / "t.csv", model.x[:, ::-1], names, ";")
    table.write_text(table.read_text().replace(".", ","), "utf-8-sig")
    assert predictions(model.bundle, table) == model.expected.tolist()


def test_a_bundle_keeps_its_lines_input_rules_and_no_address(model, tmp_path):
    line = line_file(tmp_path, {name: {"range": [-1e6, 1e6]} for name in model.names})
    run("compile", model.file, "--config", line, "--out", tmp_path / "b")
    kept = read_manifest(tmp_path / "b").card.history
    assert history_line(kept).inputs["speed"].range == (-1e6, 1e6)
    assert "s=speed" not in json.dumps(kept) and "plc" not in kept


def test_a_missing_column_is_named(model, tmp_path):
    table = write_rows(tmp_path / "t.csv", model.x, ["sped", *model.names[1:]])
    fails("no column 'speed'. Did you mean 'sped'", "predict", model.bundle, table)


def test_the_other_columns_come_along_as_harmless_text(model, tmp_path):
    (tmp_path / "t.csv").write_text(
        f"coil,=note,time,prediction,{','.join(model.names)}\n"
        '202701020000123,"=1+1, ""x""",2027-01-02 03:04:05,-1.5,1,2,3,4,5\n'
        "202701020000124,,2027-01-02 03:05:00,,1,2,3,4,\n"
    )
    first, second = load_bundle(model.bundle).predict([[1, 2, 3, 4, 5], [1, 2, 3, 4, np.nan]]).tolist()
    assert output(model.bundle, tmp_path / "t.csv") == [
        ["coil", "'=note", "time", "earlier_prediction", "prediction"],
        ["202701020000123", '\'=1+1, "x"', "2027-01-02 03:04:05", "-1.5", repr(first)],
        ["202701020000124", "", "2027-01-02 03:05:00", "", repr(second)],
    ]
    assert output(model.bundle, tmp_path / "t.csv", "--all-columns")[0][4:-1] == model.names


def test_a_headerless_file_keeps_its_first_row_and_must_fit(model, tmp_path):
    np.savetxt(tmp_path / "t.tsv", model.x, delimiter="\t")
    assert predictions(model.bundle, tmp_path / "t.tsv") == model.expected.tolist()
    np.savetxt(tmp_path / "t.tsv", np.c_[model.expected, model.x], delimiter="\t")
    fails("no header and 6 columns", "predict", model.bundle, tmp_path / "t.tsv")


def test_the_public_feature_files_give_the_published_predictions(public_data, tmp_path):
    stem = public_data / "lightgbm-models/leaves/genlin_fmtp_tweedie_PurePremium"
    run("compile", f"{stem}.model", "--out", tmp_path)
    published = np.loadtxt(f"{stem}_true_predictions.txt")
    np.testing.assert_allclose(predictions(tmp_path, f"{stem}_features.tsv"), published, rtol=1e-14)


def with_pandas_lists(folder, lists):
    x, y = rows(categories=3, inputs=3)
    file, reference = train_lightgbm(folder, x, y, names=["grade", "class", "speed"], categorical=[0, 1])
    file.write_text(
        re.sub("pandas_categorical:.*", f"pandas_categorical:{json.dumps(lists)}", file.read_text())
    )
    return file, reference


def test_pandas_categories_become_text_inputs(tmp_path):
    file, reference = with_pandas_lists(tmp_path, [["07", "7", "007"], ["30.0", "10", 20]])
    run("compile", file, "--out", tmp_path / "b")
    (tmp_path / "t.csv").write_text("grade,class,speed\n007,10.0,1\n7,30,1\n07,20,1\n8,40,1\n")
    codes = np.array([[2, 1, 1], [1, 0, 1], [0, 2, 1], [np.nan, np.nan, 1]])
    assert predictions(tmp_path / "b", tmp_path / "t.csv") == reference(codes).tolist()
    assert "grade: 1 row(s) have no category" in run("predict", tmp_path / "b", tmp_path / "t.csv").stderr


@pytest.mark.parametrize(
    ("lists", "cause"),
    [
        ([["a", "b", "c"]], "cannot be matched"),
        ([["a", "b", "c"], ["a"]], "cannot be matched"),
        ([["a", "b", "c"], ["1", "1.0", "2"]], "closing .0"),
        ([["a", "b", "A"], ["a", "b", "c"]], "differ only in case"),
    ],
)
def test_doubtful_categories_are_refused(tmp_path, lists, cause):
    fails(cause, "compile", with_pandas_lists(tmp_path, lists)[0], "--out", tmp_path / "b")


def test_data_with_none_of_an_inputs_categories_is_refused(tmp_path):
    file, _ = with_pandas_lists(tmp_path, [["a", "b", "c"], [30, 10, 20]])
    table = tmp_path / "t.csv"
    table.write_text("grade,class,speed\na,0,1\nb,1,2\n")
    fails("'class' holds none.*30, 10, 20", "compile", file, "--data", table, "--out", tmp_path / "b")


def test_a_header_of_numbers_that_name_the_inputs_is_not_a_row(tmp_path):
    x, y = rows(inputs=3)
    file, reference = train_lightgbm(tmp_path, x, y, names=["2", "0", "1"])
    run("compile", file, "--out", tmp_path / "b")
    table = write_rows(tmp_path / "t.csv", x[:, [1, 2, 0]], ["0", "1", "2"])
    assert predictions(tmp_path / "b", table) == reference(x).tolist()


def test_xgboosts_category_names_become_text_inputs(tmp_path):
    import pyarrow.csv
    import xgboost

    x, y = rows(categories=3, inputs=3)
    grades = pa.array(np.array(["IF", "DP", "BH"])[x[:, 0].astype(int)])
    table = pa.table({"speed": x[:, 2], "grade": grades.dictionary_encode()})
    booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(table, y, enable_categorical=True), 5)
    booster.save_model(tmp_path / "m.json")
    pyarrow.csv.write_csv(pa.table({"grade": grades, "speed": x[:, 2]}), tmp_path / "t.csv")
    run("compile", tmp_path / "m.json", "--data", tmp_path / "t.csv", "--out", tmp_path / "b")
    assert predictions(tmp_path / "b", tmp_path / "t.csv") == booster.inplace_predict(table).tolist()

    # What XGBoost saves for a pandas category that starts with Ä: each name is a byte out of place.
    garbled = re.sub(r'"values":\[(?=\d)', '"values":[-61,-124,', (tmp_path / "m.json").read_text())
    (tmp_path / "m.json").write_text(garbled)
    fails("not ASCII", "compile", tmp_path / "m.json", "--data", tmp_path / "t.csv", "--out", tmp_path / "b")


def test_a_model_without_names_finds_its_label_or_asks(tmp_path):
    x, y = rows(inputs=3)
    file, reference = train_xgboost(tmp_path, x, y)
    command = ("compile", file, "--out", tmp_path / "b")
    fails("--data", *command)
    table = write_rows(tmp_path / "t.csv", np.c_[x[:, :1], y, x[:, 1:]], ["a", "label", "b", "c"])
    assert json.loads(run(*command, "--data", table, "--json").stdout)["inputs"] == ["a", "b", "c"]
    table = write_rows(table, np.c_[y, y, x[:, ::-1]], ["label", "copy", "c", "b", "a"])
    fails("3 inputs without names.*--inputs", *command, "--data", table)
    run(*command, "--data", table, "--inputs", "A,b,c")
    assert predictions(tmp_path / "b", table) == reference(x).tolist()
    assert load_bundle(tmp_path / "b").card.inputs[2].high == x[:, 2].max()


def test_a_line_must_supply_every_input_and_gives_them_its_names(model, tmp_path):
    inputs = {"Speed": {}, "width": {"column": "Strip Width"}, "coating": {}, "thickness": {}}
    command = ("compile", model.file, "--out", tmp_path / "b", "--config")
    fails("does not map: 炉温", *command, line_file(tmp_path, inputs))
    line = line_file(tmp_path, inputs | {"furnace": {"column": "炉温"}})
    run(*command, line)
    bundle = load_bundle(tmp_path / "b")
    assert (bundle.card.line, bundle.inputs) == ("cgl2", [*inputs, "furnace"])
    table = write_rows(tmp_path / "t.csv", model.x, model.names)
    assert predictions(tmp_path / "b", table, "--config", line) == model.expected.tolist()


def test_the_mills_history_inputs_are_derived_and_simulated_data_is_marked(tmp_path):
    history, line = tmp_path / "history.csv", shipped_folder("configs") / "hsm.yaml"
    run("simulate", "hsm", "--coils", 60, "--no-campaign-inputs", "--out", history)
    x = np.random.default_rng(0).uniform(0, 60, (400, 1))
    file, reference = train_lightgbm(tmp_path, x, x[:, 0], names=["NO"])
    run("compile", file, "--data", history, "--config", line, "--out", tmp_path / "b")
    assert read_manifest(tmp_path / "b").card.origin == "simulated"
    assert predictions(tmp_path / "b", history) == predictions(tmp_path / "b", history, "--config", line)
    run("compile", file, "--out", tmp_path / "untied")
    fails("give --config", "predict", tmp_path / "untied", history)
    assert (
        predictions(tmp_path / "b", history, "--config", line)[:40]
        == reference(np.arange(1.0, 41)[:, None]).tolist()
    )


def test_only_a_bundle_is_ever_replaced(model, two_models, bundle, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/manifest.json").write_text("{}")
    for out in (tmp_path / "mine", tmp_path / "mine/manifest.json"):
        fails("is not a bundle, so it is left alone", "compile", model.file, "--out", out)
    assert (tmp_path / "mine/manifest.json").read_text() == "{}"

    generate_key(tmp_path / "key")
    sign(bundle, tmp_path / "key")
    (bundle / "notes.txt").write_text("mine")
    fails("not for sparc", "compile", two_models[1].file, "--out", bundle, "--target", "sparc")
    assert read_manifest(bundle, [tmp_path / "key.pub"]).id == read_manifest(model.bundle).id
    run("compile", two_models[1].file, "--out", bundle)
    assert read_manifest(bundle).id == read_manifest(two_models[1].bundle).id
    assert sorted(file.name for file in bundle.iterdir()) == ["manifest.json", "model.so", "notes.txt"]

    (bundle / "model.onnx").write_text("mine")
    fails("would overwrite .*model.onnx", "compile", model.file, "--out", bundle)
    assert (bundle / "model.onnx").read_text() == "mine"


def test_a_train_folder_must_be_whole_and_of_one_model(model, two_models, tmp_path):
    folder = train_folder(tmp_path / "trained", model.file, model.x, model.expected, target="crown")
    command = ("compile", folder, "--out", tmp_path / "b")
    run(*command)
    assert load_bundle(tmp_path / "b").card.target == "crown"
    shutil.copy(two_models[1].file, folder)
    fails("parity gate failed", *command)
    (folder / "sample.npy").write_bytes(b"")
    fails("is damaged", *command)
    (folder / "card.json").write_text('{"format": 2}')
    fails("train format 2", *command)
    fails("is a bundle already", "compile", model.bundle, "--out", tmp_path / "b")


def test_a_users_onnx_file_becomes_a_bundle_whose_rows_stand_alone(tmp_path):
    import onnx
    import onnx.parser

    random, (x, _) = np.random.default_rng(0), rows()
    weights = {"a": random.normal(size=(5, 256)), "b": random.normal(size=(256, 256)), "c": np.ones((256, 1))}
    net = onnx.parser.parse_model(
        """<ir_version: 9, opset_import: ["" : 17]> net (float[n, 5] x) => (float[n, 1] y) {
        p = MatMul(x, a)  q = Tanh(p)  r = MatMul(q, b)  s = Relu(r)  y = MatMul(s, c) }"""
    )
    net.graph.initializer.extend(onnx.numpy_helper.from_array(w.astype("f4"), k) for k, w in weights.items())
    onnx.save(net, tmp_path / "net.onnx")
    y = (np.maximum(np.tanh(x @ weights["a"]) @ weights["b"], 0) @ weights["c"]).ravel()
    table = write_rows(tmp_path / "t.csv", np.c_[x, y])
    run("compile", tmp_path / "net.onnx", "--data", table, "--out", tmp_path / "b")

    bundle, answers = load_bundle(tmp_path / "b"), predictions(tmp_path / "b", table)
    assert bundle.manifest.parity["int8_share"] > 0
    assert bundle.manifest.parity["worst_limit"] == pytest.approx(0.05 * y.std())
    np.testing.assert_allclose(answers, y, atol=0.05 * y.std())
    assert [bundle.predict(row)[0] for row in x[:, None]] == answers
    assert (
        bundle.predict(np.vstack([x[:9], x[:1] * 1e6, x[:1] * 1e300, x[:1] * np.nan]))[:9].tolist()
        == answers[:9]
    )


def test_a_model_that_does_not_fit_the_lines_limits_or_units_is_refused(tmp_path):
    x, y = rows(inputs=2)
    file, _ = train_lightgbm(tmp_path, x, y + 5000, names=["a", "b"])
    command = ("compile", file, "--out", tmp_path / "b", "--config")
    fails("outside setpoint.limits", *command, line_file(tmp_path, {"a": {}, "b": {}}))
    fails("has a in another unit", *command, line_file(tmp_path, {"a": {"column_scale": 9.81}, "b": {}}))
    assert not (tmp_path / "b").exists()
