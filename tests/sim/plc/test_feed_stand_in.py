import select
import socket

import pytest

from tests.support import free_port
from tests.support.agent import formula


def test_a_line_with_feeds_is_rehearsed_without_its_database(rehearsal):
    agent = rehearsal.agent
    (agent.folder / "coils.csv").write_text("Bund,speed,Auflage,thickness,Fe\n01,80,90,1,9.5\n02,90,110,1,\n")
    with socket.create_server(("127.0.0.1", free_port())) as database:
        feed = {"sql": f"postgresql://mes@127.0.0.1:{database.getsockname()[1]}/mes", "query": ":coil_id"}
        feed |= {"inputs": {"coating": {"column": "Auflage", "scale": 0.1, "range": [40, 200]}}}
        agent.configure(plc={"inputs": {"coating": None}}, history={"coil_id": "Bund", "quality": "Fe"})
        agent.configure(feeds={"mes": feed | {"result": {"quality": "fe"}}})
        coils = rehearsal.coils("--replay", agent.folder / "coils.csv")
        assert not select.select([database], [], [], 0)[0]
    assert [coil["setpoint"] for coil in coils] == pytest.approx([formula(80, 90), formula(90, 110)])
    assert agent.entries(coil_id="01")[0].outcome.quality == 9.5
