import numpy as np
import pytest

from millside.frontend.web import drawing
from millside.review.figures import figure

USUAL = np.random.default_rng(0).normal(size=40)


def test_one_wild_value_does_not_flatten_a_plot_and_is_counted():
    wild = np.append(USUAL[1:], 9999)
    for drawn in (drawing.plot(wild, {"a": USUAL}), drawing.plot(USUAL, {"a": wild})):
        assert max(drawn.x.high, drawn.y.high) < 10 and drawn.off_scale == 1
    assert drawing.plot(USUAL, {"a": USUAL}).off_scale == 0
    counted = drawing.histogram({"a": wild})
    assert counted.x.high < 10 and sum(rows for _, rows in counted.series["a"]) == 40


@pytest.mark.parametrize(
    ("value", "scale", "text"),
    [(543.14, 16, "543.1"), (1.00426, 0.002, "1.00426"), (1234.5, 440, "1234"), (-0.001, 16, "0.0")],
)
def test_decimals_suit_the_scale(value, scale, text):
    assert figure(value, scale) == text
