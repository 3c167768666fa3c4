"""The shipped blocks on a bench: a clock, their tags, and a stand-in for what the agent would write."""

from millside.linefile import load_line
from millside.plc.checksum import checksum
from millside.system.files import shipped_folder
from tests.sim.plc import st

PRESETS = [1000.0] * 4 + [800.0] * 3
TRIMS = [0.0, 179.0, 179.0, 179.0, 119.0, 90.0, 60.0]


def shipped_line(kind):
    return load_line(shipped_folder("configs") / f"{kind}.yaml")


class Rig:
    def __init__(self, kind, cycle_ms=100, **inputs):
        self.kind, self.cycle_ms, self.now_ms, self.beating = kind, cycle_ms, 0, True
        name = {"hsm": "Mill", "cgl": "Heater", "generic": "Direct"}[kind]
        self.block, self.tags, self.own = map(st.instance, (f"MS_{name}", "MS_Tags", f"MS_{name}Tags"))
        self.shared = {"Tags": self.tags, name: self.own}
        usual = {
            "hsm": {"Preset": PRESETS, "Cycle": cycle_ms / 1000},
            "cgl": {"Preset": 534.0, "Speed": 60.0, "WeldDistance": 90.0, "Cycle": cycle_ms / 1000},
            "generic": {"Preset": 534.0},
        }
        for key, value in ({"Automatic": True} | usual[kind] | inputs).items():
            self.block[key] = value

    def __getitem__(self, name):
        return self.block[name]

    def scan(self, count=1, **inputs):
        for _ in range(count):
            self.now_ms += self.cycle_ms
            if self.beating:
                self.tags["RspHeartbeat"] = self.now_ms // self.cycle_ms % 100 + 1
            self.block(self.now_ms, **inputs, **self.shared)

    def press(self, name, **inputs):
        self.scan(**{name: True}, **inputs)
        self.scan(**{name: False})

    def ask(self, coil_id="C1", **inputs):
        self.scan(2 if self.now_ms == 0 else 0)
        self.press("Request", CoilId=coil_id, **inputs)

    def good_values(self):
        mill = [kn + trim for kn, trim in zip(PRESETS, TRIMS, strict=True)] + TRIMS
        return {"hsm": mill, "cgl": [540.0, 60.0, 0.4], "generic": [540.0]}[self.kind]

    def write(self, sequence, valid, coil_id, check, values):
        if self.kind == "hsm":
            self.own["RspBending"], self.own["RspTrim"] = values[:7], values[7:]
        elif self.kind == "generic":
            (self.own["RspSetpoint"],) = values
        else:
            self.own["RspSetpoint"], self.own["RspReferenceSpeed"], self.own["RspSpeedSlope"] = values
        self.tags["RspSequence"], self.tags["RspValid"] = sequence, valid
        self.tags["RspCoilId"], self.tags["RspChecksum"] = coil_id, check

    def answer(self, values=None):
        values = values or self.good_values()
        sequence, coil_id = self.tags["ReqSequence"], self.tags["ReqCoilId"]
        self.write(sequence, True, coil_id, checksum(sequence, True, coil_id, values), values)
        self.scan()

    def take_over(self):
        self.press("WeldSeen" if self.kind == "cgl" else "Apply")

    @property
    def ack(self):
        return self.tags["AckSequence"], self.tags["AckAccepted"]
