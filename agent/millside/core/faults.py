"""One table of all that can go wrong: it gives the reason codes, the alarms and the operator's page."""

from dataclasses import dataclass
from enum import Enum, IntEnum
from typing import Literal

Consequence = Literal["none", "formula", "no formula", "no trim", "no answer"]
Scope = Literal["this coil", "standing", "latched"]


class Health(IntEnum):
    """NAMUR NE 107 status, least severe first."""

    GOOD = 0
    MAINTENANCE_REQUIRED = 1
    OUT_OF_SPECIFICATION = 2
    FUNCTION_CHECK = 3
    FAILURE = 4


_GOOD, _SERVICE, _OFF_SPEC, _CHECK, _FAILED = Health


def _until(end: str) -> tuple[Scope, str]:
    """A standing fault ends unaided with its cause. One that sets the model aside says when that will be."""
    return "standing", end


_STANDING, _COIL, _LATCHED = _until(""), ("this coil", ""), ("latched", "the latch is reset")
THEN_RESET = " Then reset it on the web page or with `millside fallback reset`."
_CHECK_THE_GAUGE = (
    "Check the gauge against a sample. If its latest readings are right, accept the shift on the page "
    "or with `millside correction accept`. If it was wrong, mend it and use `millside correction reset`."
)


class Fault(Enum):
    """PLCs and journals hold the codes and names, so neither is ever changed or used again."""

    # fmt: off
    OK = (0, "none", _GOOD, _COIL,
        "The model answered.", "Nothing.")
    SHADOW = (1, "none", _GOOD, _COIL,
        "Shadow mode: the setpoint is recorded, and not sent to the PLC.",
        "Nothing. An engineer sets `mode: live` in the line file.")
    FALLBACK_ON = (2, "formula", _CHECK, _until("the fallback is switched off"),
        "The fallback is switched on.",
        "Once its reason has passed, switch it off at the same place.")
    FALLBACK_LATCHED = (3, "formula", _SERVICE, _LATCHED,
        "An earlier release latched the fallback after the model failed repeatedly.",
        "Have the process engineer fix the cause.")
    NO_MODEL = (4, "formula", _GOOD, _STANDING,
        "The line file names no bundle.", "Nothing, if the formula alone is wanted.")
    SWITCHES_LOST = (5, "formula", _SERVICE, _LATCHED,
        "The fallback may have been on: the journal was lost, or another agent may have served the PLC.",
        "Ask whether the model may run, and check `millside bundle list`.")

    INPUT_BAD = (10, "formula", _OFF_SPEC, _COIL,
        "An input is missing, has a bad status or is not a finite number.",
        "Check the named sensor or tag in the PLC.")
    INPUT_TYPE = (11, "formula", _OFF_SPEC, _COIL,
        "An input has the wrong type, unit or array length.",
        "Run `millside tags check`, and correct the tag or the line file.")
    INPUT_RANGE = (12, "formula", _OFF_SPEC, _COIL,
        "An input is outside its physical range.", "Check the named sensor and its unit.")
    INPUT_FROZEN = (13, "formula", _OFF_SPEC, _COIL,
        "An input that should move has stopped changing.", "Check the named sensor.")
    INPUT_UNTRAINED = (14, "formula", _OFF_SPEC, _COIL,
        "An input is new to the model, so the product is on probation.",
        "Nothing, if the value is true: the model answers once this product's results allow.")
    INPUTS_MOVING = (15, "no answer", _OFF_SPEC, _COIL,
        "The PLC was still writing its inputs when it asked.",
        "Have the PLC program write the inputs before the trigger, and hold them.")
    HISTORY_INCOMPLETE = (16, "formula", _OFF_SPEC, _COIL,
        "The roll campaign's sums cannot be estimated for this bar.",
        "Nothing for the first bars. If it lasts, check the campaign's tag and the results.")
    COIL_ID_BAD = (17, "no answer", _OFF_SPEC, _COIL,
        "The coil id is empty or unreadable.", "Check the coil id tag in the PLC.")
    INPUT_IMPLAUSIBLE = (18, "no answer", _OFF_SPEC, _COIL,
        "An input is too far from the line's history even for the formula.",
        "Check the named sensor and its unit. If the value is true, have the model retrained.")

    MODEL_MISSING = (20, "formula", _SERVICE, _until("a good bundle is activated"),
        "The bundle is missing, damaged or refused.",
        "Have an engineer run `millside bundle activate` or `millside bundle rollback`.")
    MODEL_STARTING = (21, "formula", _GOOD, _STANDING,
        "The model is still loading.", "Nothing: it takes a moment.")
    MODEL_SLOW = (22, "formula", _SERVICE, _COIL,
        "The model missed its deadline.", "If it recurs, check the load on the IPC.")
    MODEL_CRASHED = (23, "formula", _SERVICE, _COIL,
        "The model's process died.", "If it recurs, have an engineer run `millside doctor`.")
    MODEL_WILD = (24, "formula", _SERVICE, _COIL,
        "The model's result is not finite or is outside the limits.", "Tell the process engineer.")
    MODEL_FAR = (25, "formula", _SERVICE, _COIL,
        "The model's result is too far from the formula's.", "Tell the process engineer.")
    MODEL_UNFIT = (26, "formula", _SERVICE, _until("another bundle is activated"),
        "The bundle may not run live.",
        "Have the model retrained on this line's own history.")
    MODEL_DRIFT = (27, "formula", _SERVICE, _until("the model does better again, or is replaced"),
        "The model does worse than the formula, or than the plant's own practice.",
        "Unless it clears by itself, have an engineer run `millside retrain`.")
    BUNDLE_REFUSED = (28, "none", _SERVICE, _STANDING,
        "A new bundle was refused, and the old one keeps running.",
        "Copy the bundle again, and activate it.")
    CORRECTION_AT_LIMIT = (29, "none", _SERVICE, _STANDING,
        "The results ask for more than one gauge's word allows. The agent goes only that far.",
        _CHECK_THE_GAUGE)
    SHIFT_UNCONFIRMED = (60, "no answer", _SERVICE, _until("the gauge has been checked"),
        "The gauge is wrong, or the plant has shifted so far that setpoints would spoil coils.",
        f"Set the coils by hand. {_CHECK_THE_GAUGE}")
    CORRECTION_TOO_LARGE = (62, "no answer", _OFF_SPEC, _COIL,
        "The results ask for more for this coil than one gauge's word allows.",
        "Set this coil by hand. If it recurs and the gauge is right, run `millside correction accept`.")
    FORMULA_OFF = (61, "no formula", _SERVICE, _STANDING,
        "By the latest results the formula would do harm, so it does not answer.",
        "Set the coils by hand, and check the gauge. If it is right, have the formula refitted.")
    MODEL_NEEDS_RESULTS = (19, "formula", _OFF_SPEC, _until("results come"),
        "This model beats the formula only with its correction, and there are no recent results.",
        "Nothing for the first coils. If it lasts, check the gauge or the lab's results.")

    NO_FORMULA = (30, "no answer", _OFF_SPEC, _COIL,
        "The formula is needed, and the line file has none.", "Add the formula that `millside train` prints.")
    FORMULA_WILD = (31, "no answer", _OFF_SPEC, _COIL,
        "The formula's result is outside the limits.", "Check the coil's data. The PLC keeps its preset.")
    UNKNOWN_CLASS = (32, "no answer", _OFF_SPEC, _COIL,
        "The formula has no figure for this steel class.",
        "Set this coil by hand. The model answers once a few results say how the class was set and came out.")
    NOT_APPLICABLE = (33, "no answer", _GOOD, _COIL,
        "This kind of coil gets no recommendation.", "Nothing.")
    TOO_SLOW = (34, "no answer", _GOOD, _COIL,
        "The line runs too slowly for a recommendation.", "Nothing.")
    PRESET_BAD = (35, "no answer", _OFF_SPEC, _COIL,
        "The bar's set-up is not plausible.", "Check Level 2's presets, thicknesses and gains.")
    TRIMS_HARM = (36, "no trim", _SERVICE, _LATCHED,
        "The crown moves against the trims, so trimming has stopped.",
        "Have an engineer check the gain with `millside steptest`.")
    STEP_TEST = (37, "none", _CHECK, _STANDING,
        "A step test is running.", "Nothing. `millside steptest stop` ends it early.")
    GAUGE_STUCK = (38, "none", _SERVICE, _STANDING,
        "The latest results are not believed, and teach the agent nothing.",
        "Check the gauge that gives the results.")
    SETPOINTS_HARM = (39, "no answer", _SERVICE, _LATCHED,
        "The agent's setpoints spoil coils, or would, so it gives none.",
        "Set the coils by hand, and have the process engineer fix the cause.")

    NO_TABLE_ROW = (70, "no answer", _OFF_SPEC, _COIL,
        "No row of the formula's table fits this coil.", "Set this coil by hand, and have the row added.")
    FORMULA_UNDEFINED = (71, "no answer", _OFF_SPEC, _COIL,
        "The formula has no value for this coil.", "Check the coil's data. The PLC keeps its preset.")

    PLC_DOWN = (40, "no answer", _FAILED, _STANDING,
        "There is no link to the PLC.", "Check the cable and the PLC. The agent keeps trying.")
    PLC_UNTRUSTED = (41, "no answer", _FAILED, _STANDING,
        "The PLC's certificate has not been accepted.",
        "Have an engineer compare the fingerprint and run `millside cert trust`.")
    PLC_STOPPED = (42, "no answer", _FAILED, _STANDING,
        "The PLC's heartbeat has stopped.", "Check that the PLC program is running.")
    PLC_WRITE = (43, "no answer", _FAILED, _COIL,
        "The PLC did not take the answer.", "Run `millside tags check`, and check the output tags.")
    PLC_SILENT = (44, "none", _SERVICE, _STANDING,
        "The PLC has stopped sending notifications. The agent polls instead.",
        "Check the load on the PLC's OPC UA server.")
    PLC_REJECTED = (45, "none", _SERVICE, _STANDING,
        "The PLC has refused several valid answers in a row.",
        "If the operators did not refuse them, compare the PLC's limits with the line file's.")
    TAG_UNREADABLE = (46, "none", _SERVICE, _STANDING,
        "A mapped tag cannot be read.",
        "Run `millside tags check`, and correct the tag or the line file.")
    NO_MEASUREMENT = (47, "none", _SERVICE, _STANDING,
        "Bars end with no believable crown, so the agent cannot check its trims.",
        "Check the profile gauge, and tell the process engineer if it stays out.")
    SECOND_AGENT = (48, "no answer", _FAILED, _STANDING,
        "Another agent is serving this PLC, so this one writes nothing.",
        "Find the other agent, on any computer, and stop the wrong one.")
    JOURNAL_DOWN = (50, "no answer", _FAILED, _STANDING,
        "The journal cannot be written.", "Free disk space, or repair the disk. The agent keeps trying.")
    MQTT_DOWN = (51, "none", _SERVICE, _STANDING,
        "There is no link to the MQTT broker.", "Check the broker. Missed decisions are sent later.")
    PANEL_DOWN = (52, "none", _SERVICE, _STANDING,
        "The web page and the agent's OPC UA server are not running.", "Look in the log for the cause.")
    CERTIFICATE_EXPIRING = (53, "none", _SERVICE, _STANDING,
        "A certificate expires soon, or has expired.", "Have an engineer run `millside cert`.")
    AGENT_ERROR = (54, "no answer", _FAILED, _COIL,
        "The agent failed while working out this coil.", "Report it, with the log and `millside explain`.")
    AGENT_STALLED = (49, "no answer", _FAILED, _STANDING,
        "The agent has not looked at the PLC for 5 s, so the rest of its status may be out of date.",
        "If it lasts, check the load on the IPC, and restart the agent.")
    SUPERSEDED = (55, "no answer", _GOOD, _COIL,
        "A newer request came before this answer.", "Nothing.")

    PLC_LOGIN = (80, "no answer", _FAILED, _STANDING,
        "The agent cannot log in to the PLC.",
        "Check plc.username and its password against the PLC's users. "
        "To avoid a lockout, the agent waits up to 2 minutes between tries. "
        "Restart it after correcting the name, or a password that only root may read.")
    PLC_MAPPING = (81, "no answer", _FAILED, _STANDING,
        "The PLC answers, but its tags do not fit the line file.",
        "Run `millside tags check`, and correct the tag or the line file. "
        "Over OPC UA, `millside tags browse` lists the node ids.")
    CERTIFICATE_UNREADABLE = (82, "no answer", _FAILED, _STANDING,
        "A certificate or key for the PLC link is unusable.",
        "Replace the named file. If it is the PLC's certificate, make a new one in its engineering tool.")
    PLC_SLOW = (83, "no answer", _FAILED, _STANDING,
        "The PLC answers too slowly.",
        "Run `millside doctor`, which times a call. Give the PLC's server more CPU time, or fewer clients.")
    PLC_REFUSES_AGENT = (84, "no answer", _FAILED, _STANDING,
        "The PLC refuses the agent's certificate.",
        "Import the certificate that `millside cert` names into the PLC's trusted clients, "
        "and check the PLC's clock.")
    PLC_SECURITY = (85, "no answer", _FAILED, _STANDING,
        "The PLC does not offer the line file's security.",
        "Switch on sign-and-encrypt with Basic256Sha256 or newer in the PLC, and take `security: none` out.")
    PLC_FULL = (86, "no answer", _FAILED, _STANDING,
        "The PLC has no room for another session.",
        "Close another client of the PLC, or raise its limit of sessions.")
    PLC_HASTY = (87, "none", _SERVICE, _STANDING,
        "The PLC asked while the last coil's answer still stood, and may have taken that one.",
        "Check the named coil's setpoint. Have the PLC program wait until `done` has dropped.")
    PLC_TOOK_OLD_ANSWER = (88, "no answer", _FAILED, _LATCHED,
        "The PLC took an old answer for a new request, or may have, so the agent gives no more.",
        "Check the named coil's setpoint. Have the PLC program wait until `done` has dropped, "
        "or map its count of answers as plc.ack.sequence.")
    MQTT_DENIED = (56, "none", _SERVICE, _STANDING,
        "The MQTT broker denies the agent's messages.",
        "Have the named topic allowed in the broker's access list. Missed decisions are sent later.")

    RESULTS_MISSED = (57, "none", _SERVICE, _STANDING,
        "The PLC's result counter has jumped, so results were missed.",
        "If the agent was running, have the PLC hold each result longer.")
    RESULTS_OVERDUE = (79, "none", _SERVICE, _STANDING,
        "Results to learn from are overdue, so the correction is held.",
        "Check the gauge, or import the lab's latest file.")
    RECORD_DAMAGED = (58, "none", _SERVICE, _STANDING,
        "A damaged journal record is left out.", "Have the IPC's disk checked.")

    FEED_DOWN = (90, "formula", _SERVICE, _until("the feed answers again"),
        "A feed of inputs does not answer.",
        "Run `millside doctor`, and check its database or broker. The agent keeps trying.")
    RESULT_FEED_DOWN = (91, "none", _SERVICE, _STANDING,
        "A feed of results does not answer.",
        "Run `millside doctor`, and check its database or broker. The results are fetched later.")
    FEED_DATA = (92, "none", _SERVICE, _STANDING,
        "Results or messages are being left out.",
        "Compare the example with the line file, and with the coil's id and time on the page.")
    MESSAGES_LOST = (93, "none", _SERVICE, _STANDING,
        "The broker may have lost messages of a feed, so the inputs that were waiting are not used.",
        "Have the sender repeat its schedule and its latest results, with QoS 1.")
    # fmt: on

    def __init__(
        self,
        code: int,
        consequence: Consequence,
        health: Health,
        scope: tuple[Scope, str],
        text: str,
        action: str,
    ) -> None:
        self.code = code
        self.consequence = consequence
        self.health = health
        self.scope, self.until = scope
        self.text = text
        self.action = action + THEN_RESET if self.scope == "latched" else action

    @property
    def key(self) -> str:
        """The name in JSON and in the journal."""
        return self.name.lower()

    @classmethod
    def named(cls, key: str) -> "Fault":
        return cls[key.upper()]


@dataclass(frozen=True)
class Finding:
    """A fault with its particulars, such as the input and its value."""

    reason: str
    detail: str = ""

    @classmethod
    def of(cls, fault: Fault, detail: str = "") -> "Finding":
        return cls(fault.key, detail)

    @property
    def fault(self) -> Fault:
        return Fault.named(self.reason)

    def __str__(self) -> str:
        return f"{self.fault.text} ({self.detail})" if self.detail else self.fault.text


class Refusal(Exception):
    """Raised inside the core where a source cannot answer."""

    def __init__(self, fault: Fault, detail: str = "") -> None:
        self.finding = Finding.of(fault, detail)
        super().__init__(str(self.finding))
