"""The one training loop."""

import copy
import math
import time
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from millside.errors import MillsideError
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
    name = body.__name__.lower()
    settings = settings_for(name, job.params)
    x_val, y_val = job.check or (job.x[:0], job.y[:0])
    with torch.random.fork_rng():
        torch.manual_seed(job.seed)
        net = Net(body, job.x, job.y, job.categories, settings)
        net.to("cuda" if torch.cuda.is_available() else "cpu")
        best = None
        for epoch, _ in enumerate(_train(net, job, settings, name), 1):
            error = float(np.sqrt(np.mean((net.predict(x_val) - y_val) ** 2))) if len(y_val) else 0.0
            net.history.append(error)
            if error <= min(net.history):
                best, net.best_epochs = copy.deepcopy(net.state_dict()), epoch
            if epoch - net.best_epochs >= settings.patience or not math.isfinite(error):
                break
    if best is None or not all(weights.isfinite().all() for weights in net.body.parameters()):
        raise MillsideError(
            f"Training {name} diverged. Try a learning_rate below {settings.learning_rate:g}."
        )
    net.load_state_dict(best)
    net.cpu().eval()
    if settings.linear_path and len(y_val):
        net.temper(x_val, y_val)
    return net


def _train(net: Net, job: Job, settings: NetSettings, name: str) -> Iterator[None]:
    """Yields after each epoch."""
    device, rows = net.slopes.device, len(job.y)
    features = net.features(as_tensor(job.x).to(device))
    labels = (as_tensor(job.y).to(device)[:, None] - net.line(features)) / (net.spread or 1.0)
    optimiser = _optimiser(net.body, settings)
    epochs = settings.epochs or min(MOST_EPOCHS, math.ceil(ROWS_SEEN / rows))
    step, steps = 0, epochs * math.ceil(rows / settings.batch_size)
    start, budget_s = time.monotonic(), job.seconds_left()
    done = 0.0  # how far training has come, up to 1: by its steps, or by the clock if time runs short
    with tqdm(total=steps, desc=name, unit="step", disable=not job.progress, leave=False) as bar:
        while done < 1:
            net.train()
            for batch in torch.randperm(rows).to(device).split(settings.batch_size):
                step += 1
                if settings.schedule == "anneal":  # up over the first twentieth, then straight down
                    share = min(20 * step / steps, 1 - done)
                    optimiser.param_groups[0]["lr"] = settings.learning_rate * share
                noise = settings.input_noise * torch.randn_like(features[batch])
                _step(net.body, features[batch] + noise, labels[batch], optimiser)
                bar.update()
                done = max(step / steps, 2 * (time.monotonic() - start) / budget_s - 1)
                if done >= 1:
                    break
            yield
            bar.set_postfix_str(f"validation RMSE {net.history[-1]:.4g}" if job.check else "", refresh=False)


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
