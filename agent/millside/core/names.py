"""Columns of history files that `export` writes and `train` acts on."""

TRIM_EFFECT = "trim_effect"
MISSED = "missed_before"
