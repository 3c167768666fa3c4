"""ViTNR as a kind of model. Torch is loaded only when a network is fitted."""

from millside_compile.learners.job import Fitted, Job, ModelKind, Space

NETWORK_SPACE: Space = {"learning_rate": (1e-4, 1e-2), "batch_size": [128, 256, 512, 1024, 2048]}
PAPER_TRAINING = {
    "epochs": 3000,
    "patience": 100,
    "optimiser": "adam",
    "schedule": "constant",
    "scaling": "min-max",
    "linear_path": False,
    "input_noise": 0.0,
}


def vitnr(job: Job) -> Fitted:
    from millside_compile.nets.fitting import fit_net
    from millside_compile.nets.vitnr import ViTNR

    return fit_net(ViTNR, job).fitted()


VITNR = ModelKind(
    vitnr,
    compact=[{"image_size": 16, "patch_size": 4, "blocks": 2, "width": 64, "heads": 4, "mlp_size": 64}],
    papers={
        "ih": PAPER_TRAINING
        | {"image_size": 32, "patch_size": 4, "blocks": 12, "width": 192, "heads": 4, "mlp_size": 128}
        | {"batch_size": 1024, "learning_rate": 2e-5, "mlp_dropout": 0.01, "attention_dropout": 0.01}
        | {"weight_decay": 0.01, "momentum": 0.9}
    },
    space=NETWORK_SPACE | {"optimiser": ["adam", "adamw", "sgd"], "blocks": (1, 3)},
    paper_space={
        "blocks": (6, 12),
        "mlp_size": [128, 256, 384, 512],
        "width": [192, 384],
        "heads": [4, 6, 8, 12],
        "learning_rate": (1e-5, 1e-4),
    },
    file="model.onnx",
    network=True,
)
