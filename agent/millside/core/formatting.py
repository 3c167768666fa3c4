"""Numbers as people read them, the same in commands, logs and pages."""


def number_text(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def setpoint_text(setpoint: float | list[float] | None, unit: str) -> str:
    if setpoint is None:
        return "no recommendation"
    text = ", ".join(f"{v:.0f}" for v in setpoint) if isinstance(setpoint, list) else number_text(setpoint)
    return f"{text} {unit}".rstrip()
