"""Each product's level: the baseline that has been vouched for, and its offset by the results."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import median

import numpy as np
from numpy.typing import NDArray

from millside.bundle.engines import Floats
from millside.core.correction import ANCHOR, GIVEN, MODEL, PRODUCT
from millside.core.recent_coils import KEPT_OF_EACH
from millside.correction.errors import Errors

LATEST = 20  # a product's offset rests on so many of its results, and a held correction on so many answers
AROUND = 30  # results on each side of a coil, which show the level that all products had then
CHANCE = 3  # standard errors by which a known product may be off for no reason


@dataclass(frozen=True)
class PerProduct:
    common: float
    own: dict[float, float]  # by the column PRODUCT

    def of(self, product: float) -> float:
        return self.own.get(product, self.common)

    def of_each(self, products: Floats) -> Floats:
        return np.array([self.own.get(product, self.common) for product in products.tolist()])


NOTHING = PerProduct(0.0, {})


def baselines(table: Floats, least_difference: float) -> PerProduct:
    """What keeps this model's answers at the level of the anchors, whichever bundle those came from."""
    gaps = table[:, ANCHOR] - table[:, MODEL]
    if not (np.abs(gaps) > 1e-9 * np.abs(table[:, MODEL])).any():
        return NOTHING
    by_product = _by_product(table[:, PRODUCT], gaps)
    own = {product: median(each) for product, each in by_product.items()}
    # A product counts no more for having run alone, and a new one says nothing of the others.
    known = [gap for product, gap in own.items() if product > 0 for _ in by_product[product][-KEPT_OF_EACH:]]
    common = median(known) if known else 0.0
    return PerProduct(common, {key: gap for key, gap in own.items() if abs(gap - common) > least_difference})


def held(table: Floats, baseline: PerProduct) -> PerProduct:
    """How far the latest answers were from their baseline."""
    amounts = table[:, GIVEN] - table[:, MODEL] - baseline.of_each(table[:, PRODUCT])
    latest = amounts[~np.isnan(amounts)][-LATEST:]
    by_product = _by_product(table[:, PRODUCT], amounts)
    own = {product: median(each[-LATEST:]) for product, each in by_product.items()}
    return PerProduct(float(np.median(latest)), own) if len(latest) else NOTHING


def offsets(seen: Errors, errors: Floats) -> PerProduct:
    """How far each product's errors stand from the common level. A new product's count in full, and a known
    one's as far as they are beyond chance."""
    products = seen.table[:, PRODUCT]
    if (products == products[0]).all() and products[0] > 0:
        return NOTHING
    apart = errors - _common_level(errors, products > 0)
    variance = float(apart.var())
    own = {}
    for product, each in _by_product(products, apart).items():
        latest = np.array(each[-LATEST:])
        mean = float(latest.mean())
        by_chance = 0.0 if product < 0 else CHANCE**2 * variance / len(latest)
        if mean**2 > by_chance:
            own[product] = mean * (1 - by_chance / mean**2)
    return PerProduct(0.0, own)


def _common_level(errors: Floats, known: NDArray[np.bool_]) -> Floats:
    """At each result, from the known products' results around it."""
    places = np.flatnonzero(known)
    if not len(places):
        return np.zeros(len(errors))
    sums, each = np.concatenate([[0], errors[places].cumsum()]), np.arange(len(places))
    start, end = np.maximum(each - AROUND, 0), np.minimum(each + AROUND + 1, len(places))
    return np.asarray(np.interp(np.arange(len(errors)), places, (sums[end] - sums[start]) / (end - start)))


def _by_product(products: Floats, values: Floats) -> dict[float, list[float]]:
    grouped, known = defaultdict(list), ~np.isnan(values)
    for product, value in zip(products[known].tolist(), values[known].tolist(), strict=True):
        grouped[product].append(value)
    return grouped
