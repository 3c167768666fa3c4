"""Columns of history files that `export` writes and `train` acts on."""

TRIM_EFFECT = "trim_effect"
MISSED = "missed_before"
APPLIED = "agent_applied"
OWN_ANSWER = "agent_setpoint"
OWN_SETPOINT = "agent_own_setpoint"  # the label is only the agent's answer, reported back
NOT_BELIEVED = "agent_not_believed"  # why the gate does not believe the result
