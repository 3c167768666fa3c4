import numpy as np
import pytest
import torch

from millside_compile.learners.job import Job
from millside_compile.nets.fitting import fit_net
from millside_compile.nets.vitnr import ViTNR
from millside_compile.papers.networks import BODIES
from millside_compile.training.fitting import MODELS

GRADE = 3  # the column that is a category


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """On a busy machine, torch's threads spend their time waiting for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def coils():
    """Raw inputs of very different sizes, with gaps, and a label that a linear fit misses by about 5."""
    random = np.random.default_rng(0)
    z, grade = random.normal(size=(1200, 3)), random.integers(0, 3, 1200)
    y = 530 + 4 * z[:, 0] + 5 * z[:, 0] * z[:, 1] + np.array([-6, 8, 0])[grade]
    x = np.column_stack([z * [15, 0.004, 170] + [80, 0.125, 1050], grade, np.full(1200, 460)])
    x[::25, 2] = np.nan
    return x, y


@pytest.fixture(scope="session")
def fit(coils):
    def fit(name="vitnr", x=coils[0], y=coils[1], seed=0, progress=False, **params):
        split = len(y) * 5 // 6
        body, params = BODIES.get(name, ViTNR), MODELS[name].compact[0] | params
        job = Job(x[:split], y[:split], params, (x[split:], y[split:]), {GRADE: 4}, seed, progress=progress)
        return fit_net(body, job)

    return fit
