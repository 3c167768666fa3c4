"""ViTNR and the loop that trains any network. See docs/reference/vitnr.md."""

from millside_compile.nets.fitting import fit_net

__all__ = ["fit_net"]
