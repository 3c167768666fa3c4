"""docs/existing-plant.md, followed on a made-up plant whose PLC, MES and lab know nothing of Millside."""

import json
import math
import random
import time
from datetime import datetime, timedelta
from statistics import fmean

import yaml
from click.testing import CliRunner

from millside.cli import millside
from tests.docs import FENCE, ROOT
from tests.support import wait_for

TAGS = dict.fromkeys(["Produkt", "Sorte", "Dicke", "Tempo", "Alu", "Soll"], ("Int16", 0))
TAGS |= dict.fromkeys(["Anfrage", "Fertig", "Gueltig", "Uebernommen"], ("Boolean", False))
TAGS |= dict.fromkeys(["Bund", "BundEcho"], ("String", ""))
GRADES = {104: 424, 171: 431, 135: 427, 230: 441, 268: 435}
LAB_FILES = 2
HEADER = "Bundnummer;Datum;Uhrzeit;Produkt;Güte;Dicke;Geschwindigkeit;Al;Solltemperatur;Eisen"
BEGAN = datetime.now() - timedelta(hours=700)  # so that the history ends now


class Plant:
    def __init__(self, plc, folder):
        self.plc, self.folder = plc, folder
        self.random, self.made, self.shift = random.Random(3), 0, 0

    def next_coil(self):
        draw = self.random
        self.made += 1
        coil = {"Bund": f"00{70000 + self.made}", "Produkt": 1 if self.made % 50 == 0 else 2}
        coil |= {"Sorte": draw.choice(list(GRADES)), "Dicke": draw.randrange(600, 1800, 10)}
        return coil | {"Tempo": draw.randrange(600, 1400), "Alu": draw.randrange(115, 146)}

    def right_setpoint(self, coil):
        physics = 20 * math.log(coil["Tempo"] / 10) + coil["Dicke"] / 200 + 0.3 * (coil["Alu"] - 130)
        return GRADES[coil["Sorte"]] - 3 + physics + self.shift

    def finish(self, coil, setpoint=None):
        """Without a setpoint, the operators choose one."""
        right = self.right_setpoint(coil)
        used = setpoint or round(right + self.random.gauss(0, 4))
        iron = 10 + 0.15 * (used - right) + self.random.gauss(0, 0.2)
        return coil | {"used": used, "iron": iron, "time": BEGAN + timedelta(hours=self.made)}

    def ask(self, live):
        coil, plc = self.next_coil(), self.plc
        plc.call("set", **coil)
        plc.call("set", Anfrage=True)
        setpoint = None
        if live:
            wait_for(lambda: plc.get("Fertig"))
            taken = plc.get("Gueltig") and plc.get("BundEcho") == coil["Bund"]
            setpoint = plc.get("Soll") / 10 if taken else None
            plc.call("set", Uebernommen=taken, Anfrage=False)
            wait_for(lambda: not plc.get("Fertig"))
        return self.finish(coil, setpoint) | {"taken": setpoint is not None}

    def save(self, name, header, rows):
        text = "\r\n".join(["Linie GA3", "", header, *reversed(rows), ""])  # the newest comes first
        (self.folder / name).write_bytes(text.encode("cp1252"))

    def save_mes(self, name, coils):
        rows = []
        for coil in coils:
            numbers = [
                coil["Dicke"] / 1000,
                coil["Tempo"] / 10,
                coil["Alu"] / 1000,
                coil["used"],
                coil["iron"],
            ]
            cells = [coil["Bund"], f"{coil['time']:%d.%m.%Y;%H:%M}", ["GI", "GA"][coil["Produkt"] - 1]]
            cells += [str(coil["Sorte"]), *(f"{number:.4g}".replace(".", ",") for number in numbers)]
            rows.append(";".join(cells))
        self.save(name, HEADER, rows)


def run(command):
    done = CliRunner().invoke(millside, command.split())
    assert done.exit_code == 0, done.output
    return done.output


def test_a_plant_goes_from_its_mes_export_to_live_and_learns_from_its_lab(plc, agent, tmp_path, monkeypatch):
    blocks = FENCE.findall((ROOT / "docs" / "existing-plant.md").read_text())
    line, going_live = (yaml.safe_load(text) for _, language, text in blocks if language == "yaml")
    rows = [row for _, language, text in blocks if language == "sh" for row in text.splitlines()]
    commands = [row.removeprefix("millside ") for row in rows if row.startswith("millside ")]

    def follow(start, **words):
        """Runs the page's next command."""
        command = commands.pop(0)
        assert command.startswith(start)
        if start == "run":
            return agent.start()
        return run(" ".join(words.get(word, word) for word in command.split()))

    def run_coils(count, live):
        coils = []
        for _ in range(count):
            coils.append(plant.ask(live))
            if not live:
                wait_for(lambda: agent.entries(coil_id=coils[-1]["Bund"]))
                plc.call("set", Anfrage=False)
                time.sleep(0.1)
        return coils

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MILLSIDE_CONFIG", "line.yaml")
    plant = Plant(plc, tmp_path)
    plant.save_mes("mes.csv", [plant.finish(plant.next_coil()) for _ in range(700)])
    plc.start(TAGS, modes=["SignAndEncrypt"])
    plc.call("set", **plant.next_coil())
    agent.settings = line
    agent.configure(
        plc={"url": f"opc.tcp://127.0.0.1:{plc.port}", "settle_ms": 10}, model={"deadline_ms": 5000}
    )
    assert "may go live" in follow("train")
    follow("compile")

    follow("cert")
    certificates = json.loads(run("cert --json"))
    follow("cert trust", FINGERPRINT=certificates[1]["fingerprint"])
    follow("tags check")
    follow("run")
    plant.save_mes("mes-today.csv", run_coils(3, live=False))
    assert not plc.get("Soll") and "3 new" in follow("results import")
    follow("report")

    agent.stop()
    agent.configure(**going_live)
    follow("doctor")
    follow("run")
    plant.shift = 7  # the process moves, and no input shows it
    shifts = []
    for _ in range(LAB_FILES):
        shifts.append(run_coils(12, live=True))
        plant.save(
            "lab.csv", "Bundnummer;Eisen", [f"{coil['Bund']};{coil['iron']:.2f}" for coil in shifts[-1]]
        )
        assert "12 new" in run("results import lab.csv --encoding cp1252")
        if len(shifts) == 2:  # it is past the authority
            assert "The baseline moves by" in run("correction accept --reason checked")
    assert "12 known already" in follow("results import")
    before, after = shifts[0], run_coils(6, live=True)
    assert all(coil["taken"] for coil in before + after)
    assert fmean(coil["iron"] for coil in before) < 9.2
    assert abs(fmean(coil["iron"] for coil in after) - 10) < 0.5
    assert "from the latest coils" in follow("explain", COIL=after[-1]["Bund"])

    follow("export")
    assert f"{700 + 3 + 12 * LAB_FILES + 6} rows that were read" in follow("train")
    assert not commands
