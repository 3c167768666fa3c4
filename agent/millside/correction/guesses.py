"""Several guesses at the model's error on the next coil. No one of them is best on every plant."""

import numpy as np
from numpy.typing import NDArray

from millside.bundle.engines import Floats
from millside.core.correction import FIRST_INPUT, MODEL
from millside.core.model_card import Card
from millside.correction.errors import Errors

FAST, SLOW = 0.3, 0.05  # the weight of the newest error in the two running means
NEIGHBOURS, FEWEST_NEIGHBOURS = 40, 12
# Two coils are alike if their inputs are close, and few coils lie between them.
INPUT_REACH, COIL_REACH = 2.0, 2000.0
# What may differ between the neighbours' errors, against 1 for what alike coils share.
LEVEL, SLOPES, NOISE = 30.0, 50.0, 0.05


class InputSpace:
    """Puts inputs on one scale. A usual difference in all numbers counts as 1, and so does another class."""

    def __init__(self, card: Card) -> None:
        self.classes = np.flatnonzero([spec.categories is not None for spec in card.inputs])
        varied = {
            at: (spec.low, spec.high)
            for at, spec in enumerate(card.inputs)
            if spec.low is not None and spec.high is not None and spec.low < spec.high and not spec.steady
        }
        self.numbers = np.array(list(varied), dtype=np.intp)
        low, high = np.array(list(varied.values())).reshape(-1, 2).T
        self.middle = (low + high) / 2
        self.scale = 5 / (high - low) / np.sqrt(len(varied))

    def place(self, rows: Floats) -> tuple[Floats, Floats]:
        """The numbers and the classes of one row, or of many. A missing number counts as the middle."""
        numbers = (rows[..., self.numbers] - self.middle) * self.scale
        numbers[np.isnan(numbers)] = 0
        return numbers, np.nan_to_num(rows[..., self.classes], nan=-1)


class Guesses:
    """All that does not depend on the next coil is worked out beforehand."""

    def __init__(self, space: InputSpace, seen: Errors, trust: Floats) -> None:
        self.space = space
        self.errors = errors = seen.errors
        self.rights = seen.table[:, MODEL] + errors
        self.numbers, self.classes = space.place(seen.table[:, FIRST_INPUT:])
        self.squares = np.einsum("ij,ij->i", self.numbers, self.numbers)
        self.turns = seen.ages / COIL_REACH
        self.noise = NOISE / trust
        back = np.arange(len(errors))[::-1]
        self.means = [errors[-1], *(errors @ (weight * (1 - weight) ** back) for weight in (FAST, SLOW))]
        self.trend = np.diff(self.rights[-3:])[::-1] if len(errors) >= 3 else np.zeros(2)
        self.slopes = _slopes(self.numbers, errors, trust)

    def for_coil(self, row: Floats, model: float) -> Floats:
        """In the order of `millside.core.correction.GUESSES`."""
        numbers, classes = self.space.place(row)
        near, shares = self._neighbours(numbers, classes)
        last_value = self.rights[-1] - model
        input_change = self.slopes @ (numbers - self.numbers[-1])
        their_error = shares @ self.errors[near]
        their_value = shares @ (self.rights[near] - model) if len(near) >= FEWEST_NEIGHBOURS else 0.0
        return np.array([*self.means, last_value, *self.trend, input_change, their_error, their_value])

    def _neighbours(self, numbers: Floats, classes: Floats) -> tuple[NDArray[np.intp], Floats]:
        """The most alike of the latest coils, and each one's share in a guess: a Gaussian process."""
        away = np.abs(self.squares - 2 * (self.numbers @ numbers) + numbers @ numbers)  # squared distances
        for column, own in zip(self.classes.T, classes, strict=True):
            away += column != own
        unlike = np.sqrt(away) / INPUT_REACH + self.turns
        near = np.argsort(unlike, kind="stable")[:NEIGHBOURS]
        chosen, squares, turns, away = self.numbers[near], self.squares[near], self.turns[near], away[near]

        between = np.abs(squares[:, None] + squares - 2 * (chosen @ chosen.T))
        for column in self.classes[near].T:
            between += column[:, None] != column
        shared = LEVEL + np.exp(-np.sqrt(between) / INPUT_REACH - np.abs(turns[:, None] - turns))
        shared += SLOPES / 2 * (away[:, None] + away - between)  # a plane through the next coil's inputs
        shared += np.diag(self.noise[near])
        return near, np.linalg.solve(shared, LEVEL + np.exp(-unlike[near]))


def _slopes(numbers: Floats, errors: Floats, trust: Floats) -> Floats:
    """How the error moves with each input from one coil to the next: a ridge regression."""
    steps = numbers[1:] - numbers[:-1]
    weighted = steps.T * np.minimum(trust[1:], trust[:-1])
    ridge = np.eye(numbers.shape[1]) / len(errors)
    return np.asarray(np.linalg.solve(weighted @ steps + ridge, weighted @ (errors[1:] - errors[:-1])), float)
