import numpy as np
import pytest
import torch

from millside import MillsideError
from millside_compile.learners.job import Job
from millside_compile.nets.features import fill_order
from millside_compile.nets.fitting import fit_net
from millside_compile.nets.net import Net
from millside_compile.nets.settings import settings_for
from millside_compile.nets.vitnr import ViTNR
from millside_compile.quantise.source import load_source
from millside_compile.training.fitting import MODELS

NETWORKS = [name for name, model in MODELS.items() if model.network]
SMALL = {"image_size": 4, "patch_size": 2, "width": 16, "mlp_size": 16, "blocks": 1}


def rmse(net, x, y):
    return np.sqrt(np.mean((net.predict(x) - y) ** 2))


@pytest.mark.parametrize("name", NETWORKS)
def test_each_network_learns_what_a_line_cannot_and_exports_it(name, fit, coils, tmp_path):
    net = fit(name, **SMALL, epochs=12, batch_size=50, learning_rate=0.02)
    x, y = (part[1000:] for part in coils)
    assert rmse(net, x, y) < 2.5
    net.export_onnx(tmp_path / "net.onnx")
    odd = np.vstack([x[:30], np.full(5, np.nan), [80, 0.125, 1e30, 7, np.inf]])
    exported = load_source(tmp_path / "net.onnx", 5).predict(odd)
    np.testing.assert_allclose(exported, net.predict(odd), atol=1e-3, equal_nan=False)


@pytest.mark.parametrize("name", NETWORKS)
def test_each_paper_preset_trains(name, fit, coils):
    x, y = (part[:12] for part in coils)
    assert np.isfinite(fit(name, x, y, **MODELS[name].papers["ih"] | {"epochs": 1}).predict(x)).all()


def test_the_paper_size_has_the_papers_shape(coils):
    body = Net(ViTNR, *coils, {}, settings_for("vitnr", MODELS["vitnr"].papers["ih"])).body
    assert (len(body.blocks), body.position.shape, body.embed.in_features) == (12, (64, 192), 16)


def test_the_image_is_filled_row_by_row_and_cut_into_squares(coils):
    assert fill_order(3, 2).tolist() == [[[0, 1], [2, 0]]]
    patches = Net(ViTNR, coils[0][1:9], coils[1][1:9], {}, settings_for("vitnr", SMALL)).body.patches
    assert patches.tolist() == [[0, 1, 4, 0], [2, 3, 1, 2], [3, 4, 2, 3], [0, 1, 4, 0]]


def test_more_inputs_than_pixels_all_count():
    x = np.random.default_rng(0).normal(size=(50, 40))
    params = SMALL | {"epochs": 1, "linear_path": False}
    net = fit_net(ViTNR, Job(x, x[:, 39], params))
    assert np.all(net.predict(np.eye(40)) != net.predict(np.zeros((40, 40))))


def test_a_gap_gets_the_median_and_an_unknown_category_none_of_the_known(fit, coils):
    net = fit(**SMALL, epochs=1)
    speed = np.median(coils[0][:1000, 0])
    rows = [[np.nan, 0.125, 1000, 1, 460], [speed, 0.125, 1000, 1, 460]]
    rows += [[80, 0.125, 1000, grade, 460] for grade in (np.nan, 3, 0)]
    gap, median, unknown, unseen, known = (net.predict(np.array([row]))[0] for row in rows)
    assert gap == median
    assert unknown == unseen != known


def test_a_seed_fixes_the_network_and_leaves_torchs_own_seed_alone(fit, coils):
    state = torch.get_rng_state()
    first, again, other = (
        fit(**SMALL, epochs=1, mlp_dropout=0.1, seed=seed).predict(coils[0]) for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("base", "change"),
    [
        ({}, {"optimiser": "adam"}),
        ({}, {"optimiser": "sgd"}),
        ({"optimiser": "sgd"}, {"momentum": 0.5}),
        ({"optimiser": "adam"}, {"l2": 0.5}),
        *(({}, {name: 0.5}) for name in ("weight_decay", "mlp_dropout", "attention_dropout", "input_noise")),
        *(({}, {name: 2}) for name in ("heads", "blocks", "epochs")),
        *(({}, {name: 8}) for name in ("image_size", "width", "mlp_size", "batch_size")),
        ({}, {"patch_size": 1}),
        ({}, {"learning_rate": 0.01}),
    ],
    ids=str,
)
def test_every_hyperparameter_has_an_effect(base, change, fit, coils):
    x, y = (part[:48] for part in coils)
    params = SMALL | {"epochs": 1, "batch_size": 10, "linear_path": False} | base
    assert not np.array_equal(*(fit(x=x, y=y, **params | more).predict(x) for more in ({}, change)))


def test_training_stops_early_and_keeps_the_best_epoch(fit, coils):
    x, noise = coils[0][:120], np.random.default_rng(0).normal(size=120)
    net = fit(
        "dnn", x, noise, epochs=500, patience=4, linear_path=False, schedule="constant", learning_rate=0.01
    )
    assert len(net.history) == np.argmin(net.history) + 5
    assert rmse(net, x[100:], noise[100:]) == min(net.history)


def test_a_network_that_learned_only_noise_is_no_worse_than_its_line(fit, coils):
    x = coils[0][:120]
    y = x[:, 0] + np.random.default_rng(0).normal(size=120)
    net = fit("dnn", x, y, epochs=1, batch_size=5, learning_rate=0.1)
    tempered = rmse(net, x[100:], y[100:])
    assert tempered < min(net.history)
    net.spread = 0
    assert tempered <= rmse(net, x[100:], y[100:])


def test_a_spent_budget_ends_training(fit, monkeypatch):
    monkeypatch.setattr(Job, "seconds_left", lambda _: 1e-9)
    assert len(fit("dnn", epochs=1000).history) == 1


def test_a_constant_label_is_learned(fit, coils):
    assert fit("dnn", y=np.full(1200, 7.0), epochs=1).predict(coils[0][:3]).tolist() == [7, 7, 7]


def test_progress_goes_to_stderr(fit, capsys):
    fit("dnn", epochs=1, progress=True)
    shown = capsys.readouterr()
    assert (shown.out, "dnn:" in shown.err) == ("", True)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"head": 4}, "head: Extra inputs .* The settings are epochs"),
        ({"heads": 5}, "width must be a multiple of heads"),
        ({"patch_size": 5}, "multiple of patch_size"),
        ({"optimiser": "lion"}, "'adam', 'adamw' or 'sgd'"),
        ({"width": 2048, "mlp_size": 8192, "blocks": 48}, "weights, and the limit"),
        (SMALL | {"optimiser": "sgd", "learning_rate": 1e9, "epochs": 1}, "diverged"),
    ],
)
def test_a_bad_setting_is_named(params, message, fit):
    with pytest.raises(MillsideError, match=message):
        fit(**params)
