"""The shipped block against the real handshake, with its scans inside the agent's reads and writes."""

import asyncio
import random

import pytest
from pytest import approx

from tests.agent.plc.test_handshake import ORDERS, shuffled
from tests.sim.plc.rigs import Rig
from tests.support.agent import formula
from tests.support.memory_plc import MemoryPlc, in_no_time, started

TO_AGENT = {"ReqBegin": "Begin", "ReqSequence": "ReqSeq", "ReqCoilId": "CoilId"}
TO_AGENT |= {"AckSequence": "AckSeq", "AckAccepted": "AckAccepted"}
FROM_AGENT = {"RspSequence": "RspSeq", "RspValid": "Valid", "RspCoilId": "CoilIdEcho"}
FROM_AGENT |= {"RspChecksum": "Checksum", "RspHeartbeat": "AgentBeat"}


class RestlessPlc(MemoryPlc):
    """It keeps asking for one coil with other inputs, and stores the share `late` of the writes late."""

    def __init__(self, seed, late):
        super().__init__()
        self.random, self.order = random.Random(seed), shuffled(seed)
        self.late = late
        self.rig = Rig("generic", cycle_ms=1, CoilId="C1")
        self.rig.beating = False
        self.asked, self.offers = {}, {}  # by sequence
        self.on_read, self.store = lambda _: self.scan(0.1), self._store_sooner_or_later

    def _store_sooner_or_later(self, **values):
        if self.random.random() < self.late and "AgentBeat" not in values:
            asyncio.get_running_loop().call_later(self.random.uniform(0, 0.1), lambda: self.set(**values))
        else:
            self.set(**values)
        self.scan(0.3)

    def scan(self, chance=1):
        if self.random.random() > chance:
            return
        rig, draw = self.rig, self.random
        for member, tag in FROM_AGENT.items():
            rig.tags[member] = self[tag]
        rig.own["RspSetpoint"] = float(self["Setpoint"])
        rig.scan(Request=draw.random() < 0.1)
        if rig["Load"]:
            self.set(Speed=draw.randint(60, 100), Coating=draw.randint(80, 110))
            self.asked[rig.tags["ReqBegin"]] = formula(self["Speed"], self["Coating"])
        self.set(**{tag: rig.tags[member] for member, tag in (FROM_AGENT | TO_AGENT).items()})
        self.set(Setpoint=float(rig.own["RspSetpoint"]))
        if rig["Offered"]:
            self.offers[rig.tags["ReqBegin"]] = float(rig.block["Link"]["Offer"]["Item"][1])


async def restless_run(seed, late):
    plc, agent = await started(RestlessPlc(seed, late))
    while len(plc.asked) < 60:
        plc.scan()
        await asyncio.sleep(0.005)
    await agent.stop()
    return plc, [answer for answer in agent.answers if answer.state == "written" and answer.decision.valid]


@pytest.mark.parametrize("seed", range(2))
@in_no_time
async def test_the_block_takes_no_mixed_or_stale_answer_although_writes_land_late(seed):
    plc, _ = await restless_run(seed, late=0.05)
    assert len(plc.offers) > 10
    assert plc.offers == {sequence: approx(plc.asked[sequence]) for sequence in plc.offers}


@pytest.mark.parametrize("seed", range(2))
@in_no_time
async def test_no_mixed_answer_is_given_out_to_other_readers(seed):
    plc, given_out = await restless_run(seed, late=0)
    assert len(given_out) > 10
    assert [a.decision.setpoint for a in given_out] == [approx(plc.asked[a.sequence]) for a in given_out]


@in_no_time
async def test_a_second_new_request_does_not_hide_that_the_first_began_in_mid_read():
    def replace(name):
        if name == "Coating" and plc["Begin"] == 1:
            plc.set(Begin=2, Speed=100, Coating=120)

    def store(**values):
        plc.set(**values)
        if values.get("RspSeq") == 1:
            plc.set(Begin=3, RspSeq=0)

    plc, agent = await started()
    plc.order, plc.on_read, plc.store = ORDERS[1], replace, store
    plc.raise_request(1)
    await asyncio.sleep(1)
    assert [answer.state for answer in agent.answers] == ["superseded"]
