import re

import numpy as np
import pytest

from millside_compile.report import plots

USUAL = np.random.default_rng(0).normal(size=40)


@pytest.mark.parametrize(
    "draw",
    [
        lambda values: plots.agreement(values, USUAL, "y"),
        lambda values: plots.histogram({"model": values, "formula": values / 2}, "y"),
        lambda values: plots.over_time(np.arange(40), {"model": values}, "y", "row"),
        lambda values: plots.lines({"model": values, "formula": values / 2}, "y", "block"),
    ],
)
def test_one_wild_label_does_not_flatten_a_plot_and_is_counted(draw):
    wild = draw(np.append(USUAL[1:], 9999))
    assert max(map(float, re.findall(r">([\d.]+)</text>", wild))) <= 40
    assert "Off the scale" in wild and "Off the scale" not in draw(USUAL)
