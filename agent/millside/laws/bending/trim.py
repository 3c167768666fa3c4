"""Whether a bar is trimmed at all, by how much, and how that is said."""

import math

from millside.core.faults import Fault, Finding, Refusal
from millside.core.formatting import setpoint_text
from millside.core.inputs import Inputs
from millside.core.records import Decision, Trim
from millside.laws.bending import physics
from millside.laws.bending.settings import MillSettings

LIMITS = ("caps", "reserve", "flatness")
BINDINGS = {
    "none": "No limit held it back.",
    "caps": "The stands' caps held it back.",
    "reserve": "The actuators' reserves held it back.",
    "flatness": "The flatness window held it back.",
}


def choose_trim(law: MillSettings, decision: Decision, error_um: float, inputs: Inputs) -> Trim:
    """Adds a finding to the decision where a latch or a step test decides."""
    situation = decision.situation
    target_um = inputs.number(law.target)
    if target_um == 0:  # no bar is ordered so, and every crown would look far too high
        raise Refusal(Fault.PRESET_BAD, "the target crown is 0")
    crown_um = target_um + error_um
    if blocked := physics.blocked_stands(law, inputs):  # their thickness and gain mean nothing
        presets = physics.presets(law, inputs, blocked)
        return Trim(presets, [0.0] * len(presets), 0.0, crown_um, crown_um, "a stand is dummied or in manual")

    mill = physics.set_up(law, inputs)
    aim = law.aim if decision.source == "model" else law.formula_aim
    findings = [each for each in situation.restrictions if each.fault.consequence == "no trim"]
    trims = [0.0] * len(mill.stands)
    if situation.no_trim:
        binding = situation.no_trim
    elif step := situation.step:
        # The same size either way, so that the direction stays a matter of chance.
        size_um = min(abs(step.change), mill.reach())
        trims, _ = mill.trim(math.copysign(size_um, step.change))
        binding = "step test"
        findings = [Finding.of(Fault.STEP_TEST, f"step {step.number}")]
    elif findings:
        binding = "trimming has stopped"
    elif aim == 0:
        binding = "the formula does not trim"
    elif abs(error_um) <= law.dead_band_um:
        binding = "dead band"
    else:
        trims, binding = mill.trim(-aim * error_um)
    decision.findings += findings
    effect_um = mill.crown_change(trims)
    presets = [stand.preset_kn for stand in mill.stands]
    return Trim(presets, trims, effect_um, crown_um, crown_um + effect_um, binding)


def explain_trim(trim: Trim, unit: str) -> list[str]:
    preset = f"Level 2's preset was {setpoint_text(trim.preset, unit)}."
    if not any(trim.trim):
        return [preset, f"There was no trim: {trim.binding}."]
    crowns = f"{trim.crown_before:.1f} to {trim.crown_after:.1f} µm"
    steps = ", ".join(f"{step:+.0f}" if step else "0" for step in trim.trim)
    return [
        preset,
        f"The trim was {steps} {unit}, to take the crown from {crowns}.",
        BINDINGS.get(trim.binding, f"Its size came from: {trim.binding}."),
    ]
