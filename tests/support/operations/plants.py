"""A line for each law: its coils, its line file, and what its PLC should get, in plain arithmetic.

Nothing here calls Millside to find an answer. A model's answer is LightGBM's own.
"""

import math
import sqlite3
from dataclasses import dataclass, field, replace

import numpy as np
from click.testing import CliRunner

from millside.cli import millside
from tests.support.agent import merged

OFFSETS = {"A": 0.0, "B": 1.5, "C": -1.5}  # each bundle's distance from A
BIAS = 0.7  # the plant's distance from A, for the correction to find
CLOSE = 1e-3
PASSABLE = 1.0  # how far a correction may miss the stretch between the model and the plant


@dataclass(frozen=True)
class Edits:
    """What an engineer changes in the line file."""

    bundle: str = "own"
    mode: str = "live"
    intercept: float = 0.0
    scale: float = 1.0  # of one input and of the result; the PLC's program changes with it
    corrected: bool = True


@dataclass
class Coil:
    id: str
    inputs: dict  # in engineering units, as the journal must hold them
    hidden: dict = field(default_factory=dict)  # what the agent must work out, and the plant's own truth
    source: str = "none"
    answer: dict | None = None  # the tags of a valid answer
    applied: bool = False
    result: dict = field(default_factory=dict)
    watched: bool = False  # the agent was there from its request to its result


def models(plant, top):
    """The folder with three compiled bundles for the plant, and the boosters that they came from."""
    import lightgbm

    folder = top / plant.label
    folder.mkdir(exist_ok=True)
    low, high = zip(*plant.model_inputs.values(), strict=True)
    rows = np.random.default_rng(0).uniform(low, high, (2000, len(low)))
    boosters = {}
    for name, offset in OFFSETS.items():
        data = lightgbm.Dataset(rows, plant.process(*rows.T) + offset, feature_name=[*plant.model_inputs])
        boosters[name] = lightgbm.train({"verbose": -1, "num_threads": 1, "learning_rate": 0.3}, data, 25)
        if not (folder / name).exists():
            boosters[name].save_model(folder / "model.txt")
            done = CliRunner().invoke(
                millside, ["compile", f"{folder}/model.txt", "--out", f"{folder}/{name}"]
            )
            assert done.exit_code == 0, done.output
    return folder, boosters


def tag(name, low, high, **more):
    return {"node": f"s={name}", "range": [low, high], **more}


class Direct:
    """A counter with a checksum, a mapped code, and the plant's own table as the formula."""

    boolean, checksum = False, True
    model_inputs = {"speed": (50, 125), "coating": (70, 115), "thickness": (0.6, 2.4)}
    key = "coating"  # tells two coils with one id apart
    tags = {"Product": ("Int16", 1)}
    applied_tags = ("Setpoint",)
    # A bad value for a tag, and the sources that may still answer.
    spoilers = [("Speed", 0.0, ()), ("Speed", math.nan, ()), ("Product", 4711, ()), ("Thickness", 9.0, ())]
    label = "setpoint"

    def __init__(self, dice, folder, boosters):
        self.dice, self.folder, self.boosters = dice, folder, boosters

    @staticmethod
    def process(speed, coating, thickness):
        return 447.3 + 0.38 * speed + 0.58 * coating + 3 * thickness

    def line_file(self, edits):
        outputs = {"setpoint": "Setpoint", "source": "Source", "valid": "Valid", "coil_id": "CoilIdEcho"}
        plc = {
            "security": "none",
            "namespace": "urn:plant:plc",
            "timeout_ms": 1500,
            "trigger": "s=ReqSeq",
            "begin": "s=Begin",
            "coil_id": "s=CoilId",
            "fallback": "s=Fallback",
            "outputs": {name: f"s={node}" for name, node in outputs.items()} | {"sequence": "s=RspSeq"},
            "ack": {"sequence": "s=AckSeq", "accepted": "s=AckAccepted"},
            "result": {
                "trigger": "s=ResSeq",
                "coil_id": "s=ResCoilId",
                "measured": tag("Measured", -50, 700, scale=edits.scale),
            },
        }
        common = {"line": "line1", "mode": edits.mode, "bundle": edits.bundle, "plc": plc}
        common["model"] = {} if edits.corrected else {"max_correction": 0}
        return merged(common, self.own_settings(edits))

    def own_settings(self, edits):
        inputs = {
            "speed": {"node": "s=Speed", "scale": edits.scale},  # only the model knows its range
            "coating": tag("Coating", 40, 200),
            "thickness": tag("Thickness", 0.3, 3),
            "product": {"node": "s=Product", "map": {1: "GI", 2: "GA"}},
        }
        rows = [["GI", "*", 444], ["GA", [0, 1.5], 445], ["GA", "*", 446]]
        formula = {
            "expression": "base + 0.38 * speed + 0.58 * coating",
            "tables": {"base": {"by": ["product", "thickness"], "rows": rows}},
            "intercept": edits.intercept,
        }
        return {
            "plc": {"inputs": inputs, "outputs": {"checksum": "s=Checksum", "heartbeat": "s=AgentBeat"}},
            "setpoint": {"law": "direct", "limits": [490, 570], "formula": formula},
        }

    def formula(self, coil):
        given = coil.inputs
        base = 445 if given["thickness"] < 1.5 else 446
        if given["product"] == "GI":
            base = 444
        return base + 0.38 * given["speed"] + 0.58 * given["coating"]

    def next_coil(self, coil_id):
        spans = {"speed": (55, 110), "coating": (75, 110), "thickness": (0.7, 2.3)}
        inputs = {name: self.dice.uniform(*span) for name, span in spans.items()}
        return self.with_truth(Coil(coil_id, inputs | {"product": self.dice.choice(["GI", "GA"])}))

    def with_truth(self, coil):
        coil.hidden["right"] = self.model("A", coil) + BIAS + self.dice.gauss(0, 0.03)
        return coil

    def model(self, bundle, coil):
        row = [(coil.inputs | coil.hidden)[name] for name in self.model_inputs]
        return self.boosters[bundle].predict([row], num_threads=1)[0]

    def request_tags(self, coil, edits):
        given = coil.inputs
        return {
            "Speed": given["speed"] / edits.scale,
            "Coating": given["coating"],
            "Thickness": given["thickness"],
            "Product": {"GI": 1, "GA": 2}[given["product"]],
        }

    def finish(self, coil, edits):
        """Makes the coil, and returns its result's tags."""
        coil.result = {"measured": coil.hidden["right"]}
        return {"Measured": coil.result["measured"] / edits.scale}

    def predictions(self, coil, edits, bundle):
        """The least and the most that the coil's source may have predicted."""
        if coil.source == "formula":
            value = self.formula(coil) + edits.intercept
            return value - CLOSE, value + CLOSE
        model = self.model(bundle, coil)
        if not edits.corrected:
            return model - CLOSE, model + CLOSE
        low, high = sorted([model, coil.hidden["right"]])
        return low - PASSABLE, high + PASSABLE

    def complaint(self, coil, edits, bundle):
        low, high = self.predictions(coil, edits, bundle)
        return None if low <= coil.answer["Setpoint"] <= high else f"not {low:.3f} to {high:.3f}"

    def late_results(self, coil):
        """The columns of a file that corrects or completes the coil's result, and the new values."""
        value = round(coil.result["measured"] + 0.01, 4)
        return {self.label: value}, {"measured": value}


class Heater(Direct):
    """A Boolean handshake with no heartbeat, an input from Level 2's database, and steering by quality."""

    boolean, checksum = True, False
    tags = {"Iron": ("Float", 0.0), "Reference": ("Float", 0.0), "Slope": ("Float", 0.0)}
    applied_tags = ("Setpoint", "Reference", "Slope")
    spoilers = [("Speed", 0.0, ()), ("Speed", 30.0, ()), ("no row", None, ("formula",))]

    def __init__(self, *given):
        super().__init__(*given)
        self.level2 = sqlite3.connect(self.folder / "level2.db", isolation_level=None)
        self.level2.executescript("PRAGMA synchronous = OFF; CREATE TABLE coils (id PRIMARY KEY, thickness)")

    def own_settings(self, edits):
        outputs = {"sequence": None, "done": "s=Done"}
        outputs |= {"reference_speed": "s=Reference", "speed_slope": "s=Slope"}
        level2 = {
            "sql": f"sqlite:///{self.folder}/level2.db",
            "query": "SELECT thickness FROM coils WHERE id = :coil_id",
            "inputs": {"thickness": {"range": [0.3, 3]}},
        }
        return {
            "plc": {
                "trigger": "s=Request",
                "begin": None,
                "inputs": {
                    "speed": tag("Speed", 20, 200, scale=edits.scale),
                    "coating": tag("Coating", 40, 200),
                },
                "outputs": outputs,
                "ack": {"sequence": None},
                "result": {"quality": tag("Iron", 1, 20)},
            },
            "feeds": {"level2": level2},
            "setpoint": {
                "law": "direct",
                "limits": [490, 570],
                "heater": {},
                "quality": {"target": 10, "good": [8.5, 11.5], "slope": 0.08},
                "formula": {"intercept": 447.3 + edits.intercept, "terms": {"speed": 0.38, "coating": 0.58}},
            },
        }

    def formula(self, coil):
        return 447.3 + 0.38 * coil.inputs["speed"] + 0.58 * coil.inputs["coating"]

    def request_tags(self, coil, edits):
        coil.inputs.pop("product", None)
        self.level2.execute("REPLACE INTO coils VALUES (?, ?)", (coil.id, coil.inputs["thickness"]))
        return {"Speed": coil.inputs["speed"] / edits.scale, "Coating": coil.inputs["coating"]}

    def finish(self, coil, edits):
        right = coil.hidden["right"]
        used = coil.answer["Setpoint"] if coil.applied else right + self.dice.gauss(0, 3)
        coil.hidden["iron"] = 10 + 0.08 * (used - right)
        coil.result = {"measured": used}
        if self.dice.random() < 0.7:  # for the others, the gauge is out and the lab reports later
            coil.result["quality"] = coil.hidden["iron"]
        return {"Measured": used / edits.scale, "Iron": coil.result.get("quality", -9999.0)}

    def complaint(self, coil, edits, bundle):
        told = coil.answer["Reference"], coil.answer["Slope"]
        if not np.allclose(told, (coil.inputs["speed"], 0.4)):
            return "for another speed"
        return super().complaint(coil, edits, bundle)

    def late_results(self, coil):
        iron = round(coil.hidden["iron"], 4)
        return {"quality": iron}, {"quality": iron}


class Mill(Direct):
    """A counter with read-back, seven stands, and a model that takes the roll campaign's history."""

    checksum = False
    model_inputs = {"level2_error": (-4, 4), "last_error": (-9, 9), "Lm": (0, 50_000)}
    key = "level2"
    H = [20, 11.5, 7.4, 5.2, 4.0, 3.35, 3.0]
    CAPS = [0, 300, 300, 300, 200, 150, 100]
    TARGET = 40.0
    tags = {name: ("Float", [0.0] * 7) for name in ("Setpoint", "Trim", "H", "Fb")}
    tags |= dict.fromkeys(("B", "Target", "Level2", "Length", "Time"), ("Float", 0.0))
    tags |= {"Campaign": ("Int32", 0), "Bar": ("Int32", 0)}
    applied_tags = ("Setpoint", "Trim")
    spoilers = [("B", 0.0, ()), ("B", math.nan, ()), ("H", [3.0] * 6 + [20.0], ())]
    label = "crown"

    def __init__(self, *given):
        super().__init__(*given)
        self.campaign, self.bars, self.warm_up, self.pause_s = 1, [], 3, 1

    @staticmethod
    def process(level2_error, last_error, rolled_m):
        return 0.7 * level2_error + 0.25 * last_error + 4e-5 * rolled_m - 1 + Mill.TARGET

    def own_settings(self, edits):
        inputs = {
            "B": tag("B", 600, 2100, scale=edits.scale),
            "h{1..7}": tag("H", 1, 45),
            "Fb{1..7}": tag("Fb", 0, 2500),
            "target": tag("Target", 0, 150),
            "level2": tag("Level2", 0, 150),
            "campaign": {"node": "s=Campaign", "model": False},
            "bar": tag("Bar", 1, 400, model=False),
        }
        formula = {"intercept": edits.intercept, "terms": {"level2_error": 1.3, "last_error": -0.3}}
        return {
            "plc": {
                "inputs": inputs,
                "outputs": {"trim": "s=Trim", "heartbeat": "s=AgentBeat"},
                "result": {"length": tag("Length", 0, 3000), "rolling_time": tag("Time", 0, 300)},
            },
            "setpoint": {
                "law": "bending",
                "ranges": [[100, 2300]] * 4 + [[100, 1800]] * 3,
                "campaign": "campaign",
                "bar_number": "bar",
                "level2_crown": "level2",
                "lead_time_s": 0,
                "long_stop_s": 30,
                "formula": formula,
            },
        }

    def next_coil(self, coil_id):
        if (len(self.bars) >= 20 and self.dice.random() < 0.1) or len(self.bars) == 60:
            self.campaign, self.bars, self.warm_up = self.campaign + 1, [], 3
        inputs = {"B": self.dice.uniform(1150, 1300), "level2": self.TARGET + self.dice.uniform(-3.5, 3.5)}
        inputs["bar"] = len(self.bars) + 1
        hidden = {
            "level2_error": inputs["level2"] - self.TARGET,
            "last_error": self.bars[-1].hidden["right"] if self.bars else 0.0,
            "Lm": sum(bar.result["length"] for bar in self.bars),
            "presets": [float(self.dice.randint(800, 1000)) for _ in self.H],
            "warming up": self.warm_up > 0,
            "pause": self.pause_s,
        }
        self.warm_up, self.pause_s = self.warm_up - 1, 1
        self.bars.append(self.with_truth(Coil(coil_id, inputs, hidden)))
        return self.bars[-1]

    def request_tags(self, coil, edits):
        tags = {"B": coil.inputs["B"] / edits.scale, "Level2": coil.inputs["level2"], "Target": self.TARGET}
        tags |= {"H": list(map(float, self.H)), "Fb": coil.hidden["presets"]}
        return tags | {"Campaign": self.campaign, "Bar": coil.inputs["bar"]}

    def effect(self, coil, trims):
        """On the exit crown, by the gains in docs/mill.md."""
        width, change = coil.inputs["B"], 0.0
        for stand, (thickness, trim) in enumerate(zip(self.H, trims, strict=True)):
            share = 0.10 + 0.85 / (1 + (width / thickness / 105) ** 4)
            gap_crown = -(0.035 if stand < 4 else 0.080) * (width / 1250) ** 2.2 * trim
            change += share * (gap_crown / thickness - change)
        return change * self.H[-1]

    def finish(self, coil, edits):
        coil.hidden["trims"] = coil.answer["Trim"] if coil.applied else [0.0] * 7
        crown = self.TARGET + coil.hidden["right"] + self.effect(coil, coil.hidden["trims"])
        coil.result = {"measured": crown, "length": float(self.dice.randint(500, 800)), "rolling_time": 90.0}
        return {"Measured": crown / edits.scale, "Length": coil.result["length"], "Time": 90.0}

    def stopped(self):
        self.warm_up, self.pause_s = 3, 31

    def model(self, bundle, coil):
        """The bundle predicts the crown itself."""
        return super().model(bundle, coil) - self.TARGET

    def predictions(self, coil, edits, bundle):
        """The agent estimates the lengths of bars that it has missed, so any that a bar can have will do."""
        guesses = {coil.hidden["Lm"], *(length * (coil.inputs["bar"] - 1) for length in range(500, 801, 20))}
        bounds = [
            super(Mill, self).predictions(replace(coil, hidden=coil.hidden | {"Lm": each}), edits, bundle)
            for each in guesses
        ]
        return min(low for low, _ in bounds), max(high for _, high in bounds)

    def formula(self, coil):
        return 1.3 * coil.hidden["level2_error"] - 0.3 * coil.hidden["last_error"]

    def complaint(self, coil, edits, bundle):
        trims = coil.answer["Trim"]
        if not np.allclose(coil.answer["Setpoint"], np.add(coil.hidden["presets"], trims)):
            return "not this bar's preset plus the trim"
        if not any(trims):  # Level 2's own preset is never wrong
            return None
        if coil.hidden["warming up"] or any(abs(t) > cap for t, cap in zip(trims, self.CAPS, strict=True)):
            return "a trim in the warm-up, or past a cap"
        low, high = self.predictions(coil, edits, bundle)
        error = -self.effect(coil, trims) / (0.7 if coil.source == "model" else 0.5)
        at_the_caps = abs(trims[-1]) >= self.CAPS[-1] - 3
        if at_the_caps:
            low, high = min(low, 0), max(high, 0)
        if low - 0.05 <= error <= high + 0.05 and abs(error) > 2 - 0.05:
            return None
        return f"a trim for an error of {error:.2f}, and not {low:.2f} to {high:.2f}"

    def late_results(self, coil):
        return {"crown": coil.result["measured"]}, {}


PLANTS = {"direct": Direct, "heater": Heater, "bending": Mill}
