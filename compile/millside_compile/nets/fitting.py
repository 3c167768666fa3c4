"""The one training loop."""

import copy
import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from millside.errors import MillsideError
from millside_compile.features.inputs import Floats
from millside_compile.learners.job import Job
from millside_compile.nets.net import ROWS_AT_ONCE, Body, Net, as_tensor
from millside_compile.nets.settings import NetSettings, settings_for

ROWS_SEEN = 200_000  # in all epochs together, unless their number is set
MOST_EPOCHS = 100


def fit_net(body: Body, job: Job) -> Net:
    """Trains, and returns the network of the best epoch on the check rows (the last, if there are none).

    The same seed gives the same network on the same machine, unless training takes more than half of the
    job's time: the schedule is then hurried so as to end in time.
    """
    name, x, y = body.__name__.lower(), job.x, job.y
    x_val, y_val = job.check or (x[:0], y[:0])
    settings, budget_s = settings_for(name, job.params), job.seconds_left()
    with torch.random.fork_rng():
        torch.manual_seed(job.seed)
        net = Net(body, x, y, job.categories, settings).to("cuda" if torch.cuda.is_available() else "cpu")
        epochs = settings.epochs or min(MOST_EPOCHS, math.ceil(ROWS_SEEN / len(y)))
        steps = epochs * math.ceil(len(y) / settings.batch_size)
        best, best_error, best_epoch = None, math.inf, 0
        with tqdm(total=steps, desc=name, unit="step", disable=not job.progress, leave=False) as bar:
            for epoch in _train(net, x, y, settings, Schedule(steps, budget_s), bar):
                error = float(np.sqrt(np.mean((net.predict(x_val) - y_val) ** 2))) if len(y_val) else 0.0
                net.history.append(error)
                bar.set_postfix_str(f"validation RMSE {error:.4g}" if len(y_val) else "", refresh=False)
                if error <= best_error:
                    best, best_error, best_epoch = copy.deepcopy(net.state_dict()), error, epoch
                if epoch - best_epoch >= settings.patience or not math.isfinite(error):
                    break
    if best is None or not all(weights.isfinite().all() for weights in net.body.parameters()):
        raise MillsideError(
            f"Training {name} diverged. Try a learning_rate below {settings.learning_rate:g}."
        )
    net.load_state_dict(best)
    net.best_epochs = best_epoch + 1
    net.cpu().eval()
    if settings.linear_path and len(y_val):
        net.temper(x_val, y_val)
    return net


class Schedule:
    """How far training has come, from 0 to 1: by its steps, or by the clock if time runs short."""

    def __init__(self, steps: int, budget_s: float) -> None:
        self.step, self.steps = 0, steps
        self.start, self.budget_s = time.monotonic(), budget_s

    def done(self) -> float:
        return max(self.step / self.steps, 2 * (time.monotonic() - self.start) / self.budget_s - 1)

    def annealed(self) -> float:
        """The share of the learning rate: up over the first twentieth, then straight down."""
        return max(0.0, min(20 * (self.step + 1) / self.steps, 1 - self.done()))


def _train(
    net: Net, x: Floats, y: Floats, settings: NetSettings, schedule: Schedule, bar: Any
) -> Iterator[int]:
    """Yields after each epoch."""
    device = net.slopes.device
    features = net.features(as_tensor(x).to(device))
    labels = (as_tensor(y).to(device)[:, None] - net.line(features)) / (net.spread or 1.0)
    optimiser = _optimiser(net.body, settings)
    epoch = 0
    while epoch == 0 or schedule.done() < 1:
        net.train()
        for batch in torch.randperm(len(y)).to(device).split(settings.batch_size):
            if settings.schedule == "anneal":
                for group in optimiser.param_groups:
                    group["lr"] = settings.learning_rate * schedule.annealed()
            rows = features[batch]
            _step(net.body, rows + settings.input_noise * torch.randn_like(rows), labels[batch], optimiser)
            schedule.step += 1
            bar.update()
            if schedule.done() >= 1:
                break
        yield epoch
        epoch += 1


def _step(body: nn.Module, features: Tensor, labels: Tensor, optimiser: torch.optim.Optimizer) -> None:
    optimiser.zero_grad()
    at_once = len(labels) if features.is_cuda else ROWS_AT_ONCE
    for rows, wanted in zip(features.split(at_once), labels.split(at_once), strict=True):
        # Beyond three standard deviations the loss grows only linearly, so a faulty label pulls no harder.
        loss = nn.functional.huber_loss(body(rows), wanted, reduction="sum", delta=3.0)
        (loss / len(labels)).backward()
    optimiser.step()


def _optimiser(body: nn.Module, settings: NetSettings) -> torch.optim.Optimizer:
    weights, rate = list(body.parameters()), settings.learning_rate
    if settings.optimiser == "sgd":
        return torch.optim.SGD(weights, rate, momentum=settings.momentum, weight_decay=settings.l2)
    if settings.optimiser == "adam":
        return torch.optim.Adam(weights, rate, weight_decay=settings.l2, fused=True)
    return torch.optim.AdamW(weights, rate, weight_decay=settings.weight_decay, fused=True)
