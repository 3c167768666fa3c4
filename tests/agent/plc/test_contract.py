"""What `tags check` can see of a PLC that breaks the contract."""

from tests.agent.commissioning.test_tags import RUNNING, checked

BREACHES = [
    ({"Begin": ("Int32", 8), "AckSeq": ("Int32", 6)}, {}),
    ({"Begin": ("Int32", 0), "AckSeq": ("Int32", 500)}, {"begin": "fail", "ack.sequence": "warn"}),
    ({"CoilId": ("String", ""), "RspSeq": ("Int16", 0)}, {"coil_id": "fail", "outputs.sequence": "warn"}),
    ({"CoilIdEcho": ("Int32", 0)}, {"outputs.coil_id": "fail"}),
    ({"CoilId": ("Int32", 2**24 + 1), "CoilIdEcho": ("Float", 0)}, {"outputs.coil_id": "fail"}),
]


def test_check_names_each_breach_and_nothing_else(plc, agent):
    for tags, expected in BREACHES:
        plc.start(RUNNING | tags)
        code, rows = checked(agent)
        assert {key: row["level"] for key, row in rows.items() if row["level"] != "ok"} == expected
        assert code == int("fail" in expected.values())
