"""What Optuna lacks: a Gaussian process with a choice of acquisition, and differential evolution.

Both keep nothing but the study's finished trials, so they resume and share a study like Optuna's own.
"""

import warnings
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from millside_compile.features.inputs import Floats

Axes = dict[str, BaseDistribution]

KAPPA = 2.576
CANDIDATES = 4000
POPULATION = 10
MUTATION = 0.7
CROSSOVER = 0.8


def propose(tuner: str, space: Axes, done: list[FrozenTrial], seed: int) -> dict[str, Any]:
    """The next trial's settings. Both tuners see the search space as a unit cube."""
    points = np.array([[_place(each.params[name], axis) for name, axis in space.items()] for each in done])
    losses, random = np.array([each.value for each in done]), np.random.default_rng(seed)
    if tuner == "de":
        point = differential_evolution(points, losses, random).clip(0, 1)
    else:
        point = gaussian_process(tuner, points, losses, random)
    return {name: _value(at, axis) for at, (name, axis) in zip(point, space.items(), strict=True)}


def gaussian_process(acquisition: str, points: Floats, losses: Floats, random: np.random.Generator) -> Floats:
    # One hopeless trial would otherwise set the scale, and flatten the differences between good ones.
    losses = np.log(losses - losses.min() + (np.median(losses) - losses.min() or 1.0))
    kernel = ConstantKernel() * Matern(np.ones(points.shape[1]), (0.05, 20), nu=2.5) + WhiteKernel(1e-3)
    process = GaussianProcessRegressor(kernel, normalize_y=True)
    with warnings.catch_warnings(action="ignore"):  # a setting without effect ends at its scale's bound
        process.fit(points, losses)
    shape = (CANDIDATES // 2, points.shape[1])
    near_best = points[losses.argmin()] + random.normal(0, 0.1, shape)
    candidates = np.vstack([random.random(shape), near_best.clip(0, 1)])
    mean, deviation = process.predict(candidates, return_std=True)
    return np.asarray(candidates[acquire(acquisition, losses.min() - mean, deviation).argmax()])


def acquire(kind: str, gain: Floats, deviation: Floats) -> Floats:
    """How much a point is worth trying, from its expected gain over the best so far."""
    z = gain / np.maximum(deviation, 1e-12)
    worth = {"ei": gain * norm.cdf(z) + deviation * norm.pdf(z), "ucb": gain + KAPPA * deviation}
    return np.asarray(worth.get(kind, norm.cdf(z)))


def differential_evolution(points: Floats, losses: Floats, random: np.random.Generator) -> Floats:
    """best/1/bin, a child at a time. The population is the best of the trials so far."""
    population = points[np.argsort(losses, kind="stable")[:POPULATION]]
    parent, one, other = random.permutation(population)[:3]
    crossed = random.random(len(parent)) < CROSSOVER
    crossed[random.integers(len(parent))] = True
    return np.asarray(np.where(crossed, population[0] + MUTATION * (one - other), parent))


def _place(value: Any, axis: BaseDistribution) -> float:
    if isinstance(axis, CategoricalDistribution):
        return (axis.choices.index(value) + 0.5) / len(axis.choices)
    assert isinstance(axis, IntDistribution | FloatDistribution)
    low, at, high = np.log([axis.low, value, axis.high]) if axis.log else (axis.low, value, axis.high)
    return float((at - low) / (high - low))


def _value(place: float, axis: BaseDistribution) -> Any:
    if isinstance(axis, CategoricalDistribution):
        return axis.choices[min(int(place * len(axis.choices)), len(axis.choices) - 1)]
    assert isinstance(axis, IntDistribution | FloatDistribution)
    low, high = axis.low, axis.high
    value = float(np.clip(low * (high / low) ** place if axis.log else low + place * (high - low), low, high))
    return round(value) if isinstance(axis, IntDistribution) else value
