"""The forms in which real servers publish their tags, and take writes."""

import json
import struct

import pytest
from asyncua import Server, ua

from millside.core.faults import Fault
from millside.plc.driver import LinkError, TagType, Write
from millside.plc.opcua import browsing
from tests.agent.commissioning.test_tags import tags

COIL_FIELDS = [
    ["Id", "String"],
    ["Strip", [["Width", "Int16"], ["Speed", "Float"]]],
    ["Forces", "Float", 1],
    ["Stands", [["Gap", "Double"]], 1],
]
COIL = struct.pack("<i2shfi2fi2d", 2, b"C7", 1250, 80.0, 2, 10.0, 20.0, 2, 3.5, 2.5)


async def write(driver, tag, value):
    (kind,) = await driver.types([tag])
    await driver.write([Write(tag, value, kind)])


async def test_a_timestamp_is_sent_only_to_a_plc_that_wants_one(plc, connect):
    for wanted, tries in ((False, 2), (True, 3)):
        plc.start(wantsTimestamps=wanted).call("reset")
        async with connect() as driver:
            await write(driver, "s=Setpoint", 520.0)
            await write(driver, "s=Valid", True)
        counts = plc.call("counts")
        assert (plc.get("Setpoint"), plc.get("Valid"), counts["writes"], counts["stamped"]) == (
            520,
            True,
            tries,
            0,
        )


async def test_a_matrix_is_its_rows_one_after_another(plc, connect):
    plc.start({"Grid": ("Float", [1, 2, 3, 4, 5, 6], {"dimensions": [2, 3]})})
    async with connect() as driver:
        assert await driver.types(["s=Grid"]) == [TagType("Float", 6)]
        assert await driver.read(["s=Grid"]) == [([1, 2, 3, 4, 5, 6], True, "Good")]
        await write(driver, "s=Grid", [6.0, 5.0, 4.0, 3.0, 2.0, 1.0])
    assert plc.get("Grid") == [6, 5, 4, 3, 2, 1]


async def test_the_members_of_a_structure_are_tags_that_can_be_read(plc, connect):
    plc.start({"Coil": ("ExtensionObject", COIL.hex(), {"fields": COIL_FIELDS})})
    members = [f"s=Coil;member={path}" for path in ("Id", "Strip.Speed", "Forces", "Stands[1].Gap")]
    async with connect() as driver:
        assert [data.value for data in await driver.read(members)] == ["C7", 80, [10, 20], 2.5]
        assert await driver.types(members[2:3]) == [TagType("Float", 2, writable=False)]
        wrong = await driver.read(["s=Coil;member=Speed", "s=Speed;member=Speed"])
        assert [(data.good, data.why[:20]) for data in wrong] == [
            (False, "the structure has no"),
            (False, "the PLC publishes no"),
        ]
        for changed in (COIL + b"\0", COIL[:-1]):  # a download has changed the type
            plc.call("set", Coil=changed.hex())
            assert not any(data.good for data in await driver.read(members))


async def test_a_layout_that_changes_within_a_session_is_read_anew_even_with_its_old_size_and_id(
    plc, connect
):
    async def define(data_type, **fields):
        listed = [ua.StructureField(Name=name, DataType=kind, ValueRank=-1) for name, kind in fields.items()]
        value = ua.DataValue(ua.Variant(ua.StructureDefinition(Fields=listed)))
        await server.write_attribute_value(data_type, value, ua.AttributeIds.DataTypeDefinition)

    def packed(*values):
        return ua.Variant(ua.ExtensionObject(TypeId=ua.NodeId(7, space), Body=struct.pack("<3f", *values)))

    server = Server()
    await server.init()
    server.set_endpoint(f"opc.tcp://127.0.0.1:{plc.port}")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    space, real = await server.register_namespace("urn:plant:plc"), ua.NodeId(ua.ObjectIds.Float)
    base = server.get_node(ua.ObjectIds.Structure)
    outer, inner = [(await base.add_data_type(space, name)).nodeid for name in ("Coil", "Strip")]
    await define(inner, Width=real, Gauge=real)
    await define(outer, Speed=real, Strip=inner)
    add = server.nodes.objects.add_variable
    coil = await add(ua.NodeId("Coil", space), "Coil", packed(80, 1250, 2), datatype=outer)
    members = [f"s=Coil;member={path}" for path in ("Speed", "Strip.Width", "Strip.Gauge")]
    async with server, connect() as driver:
        for data_type, fields, values in [
            (outer, {"Speed": real, "Strip": inner}, (80, 1250, 2)),
            (outer, {"Strip": inner, "Speed": real}, (1250, 2, 80)),
            (inner, {"Gauge": real, "Width": real}, (2, 1250, 80)),
        ]:
            await define(data_type, **fields)
            await coil.write_value(packed(*values))
            assert [data.value for data in await driver.read(members)] == [80, 1250, 2]


def test_browse_lists_the_members_of_a_structure(plc, agent):
    plc.start({"Coil": ("ExtensionObject", COIL.hex(), {"fields": COIL_FIELDS})})
    found = json.loads(tags(agent.path, "browse", "strip", "--json").stdout)
    assert [(v["node"], v["type"], v["access"], v["value"]) for v in found] == [
        ("s=Coil;member=Strip.Width", "Int16", "r", 1250),
        ("s=Coil;member=Strip.Speed", "Float", "r", 80),
    ]


async def test_quirks_that_node_opcua_does_not_have(plc, agent, connect):
    """A node id in Latin-1, a Byte array as a ByteString, and a password taken only in clear."""
    server = Server()
    await server.init()
    server.set_endpoint(f"opc.tcp://127.0.0.1:{plc.port}")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    space, add = await server.register_namespace("urn:plant:plc"), server.nodes.objects.add_variable
    await add(ua.NodeId("Geschw_\udcfc", space), "Geschw_\udcfc", 80.0)
    echo = await add(ua.NodeId("Echo", space), "Echo", bytes(4), datatype=ua.NodeId(ua.ObjectIds.Byte))
    await echo.set_writable()
    (agent.folder / "password").write_text("secret")
    async with server:
        async with connect() as driver:
            (listed,), *_ = await browsing.find_variables(driver, ("geschw",), None, 100)
        assert listed.node == "x=Geschw_%FC"
        async with connect(inputs={"speed": {"node": listed.node}}) as driver:
            assert (await driver.read([listed.node]))[0].value == 80
            assert await driver.types(["s=Echo"]) == [TagType("Byte", 4)]
            await write(driver, "s=Echo", b"C7\0\0")
        assert await echo.read_value() == b"C7\0\0"

        with pytest.raises(LinkError, match="password_in_clear") as refused:
            async with connect(username="mill", password_file="password"):
                pass
        assert refused.value.fault == Fault.PLC_SECURITY
        async with connect(password_in_clear=True) as driver:
            assert (await driver.read([listed.node]))[0].good
