"""What the PLC says before the agent has decided, with a PLC in memory."""

from asyncio import sleep

import pytest

from tests.support.memory_plc import in_no_time, started


@pytest.mark.parametrize("after_s", [0, 0.4])
@in_no_time
async def test_an_acknowledgement_that_comes_first_is_passed_on_after_the_decision(after_s):
    """A PLC that has not yet seen the heartbeat does not wait. The journal drops what fits no decision."""
    plc, agent = await started()
    agent.deciding_s = 1.2
    agent.acknowledged = lambda *ack: agent.acks.append((*ack, len(agent.answers)))
    plc.raise_request(1, "ONE")
    await sleep(after_s)
    plc.set(AckAccepted=False, AckSeq=1)
    await sleep(3)
    assert agent.acks == [("ONE", 1, False, 1)]
