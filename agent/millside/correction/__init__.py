"""Corrects a model's answer from its errors on the latest finished coils.

`lessons` says which results are believed, `hints` makes several guesses at the next error from them, and
`corrector` blends those guesses by how well each has done. It needs numpy, so on a line it runs in the
model's process. What it is told, and its bound, come from `millside.core.coil_table`.
"""
