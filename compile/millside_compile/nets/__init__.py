"""The neural networks of the induction heating paper, on one training loop. See docs/vitnr.md."""

from millside_compile.nets.fitting import fit_net
from millside_compile.nets.net import Net
from millside_compile.nets.settings import PRESETS

__all__ = ["PRESETS", "Net", "fit_net"]
