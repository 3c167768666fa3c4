"""Numbers as people read them, the same in commands, logs and pages."""


def number_text(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def setpoint_text(setpoint: float | list[float] | None, unit: str) -> str:
    if setpoint is None:
        return "no recommendation"
    if not isinstance(setpoint, list):
        return f"{number_text(setpoint)} {unit}".rstrip()
    short = [f"{value:.0f}" if abs(value) >= 100 else number_text(value) for value in setpoint]
    return f"{', '.join(short)} {unit}".rstrip()


def rough_text(value: float, unit: str) -> str:
    """For an estimate, whose third figure would mean nothing."""
    return setpoint_text(float(f"{value:.2g}"), unit)
