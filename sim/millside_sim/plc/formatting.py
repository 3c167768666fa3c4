"""What the simulated PLC did, in words."""

from collections import Counter

from millside.core.formatting import setpoint_text
from millside.core.line import Line
from millside_sim.plc.program import PlcCoil

KEPT = {
    "shadow": "the agent only watches",
    "no_recommendation": "no recommendation",
    "no_agent": "the agent's heartbeat is dead",
    "timeout": "no answer in time",
    "mismatch": "wrong coil id or checksum",
    "outside_limits": "outside the PLC's limits",
}
HEADING = f"{'coil':<10}{'source':<9}{'latency':>8}  setpoint"


def coil_text(line: Line, coil: PlcCoil) -> str:
    if coil.verdict != "applied":
        outcome = f"own preset: {KEPT[coil.verdict]}"
    elif coil.trim and isinstance(coil.setpoint, list):
        forces = " ".join(f"{kn:4.0f}" for kn in coil.setpoint)
        most = max(coil.trim, key=abs)
        outcome = f"{forces} {line.unit}, " + (f"trim up to {most:+.0f}" if most else "no trim")
    else:
        outcome = "accepted" if coil.setpoint is None else setpoint_text(coil.setpoint, line.unit)
    why = "" if coil.reason in (None, "ok", "fallback_on") else f" ({coil.reason})"
    latency = "" if coil.latency_ms is None else f"{coil.latency_ms:.1f} ms"
    return f"{coil.coil_id:<9} {coil.source or '-':<9}{latency:>8}  {outcome}{why}"


def summary_text(coils: Counter[tuple[str, str | None]]) -> str:
    """From the number of coils for each verdict and source."""
    parts = [
        f"{count} from the {source or 'agent'}" if verdict == "applied" else f"{count} own ({KEPT[verdict]})"
        for (verdict, source), count in sorted(coils.items(), key=lambda item: (item[0][0], -item[1]))
    ]
    total = coils.total()
    made = "1 coil" if total == 1 else f"{total} coils"
    return f"{made}: {', '.join(parts)}" if parts else made
