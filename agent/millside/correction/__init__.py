"""Corrects a model's answer from its errors on the latest finished coils.

`levels` finds each product's baseline and offset, `guesses` makes several guesses at what is left of the next
error, and `corrector` blends them by how well each has done. `probation` says whether a new product may be
answered. It needs numpy, so on a line it runs in the model's process. It is told only of believed results, by
`millside.core.coil_table`, and the core holds its answer within the authority.
"""
