"""Puts the guards, the sessions and the address space together."""

import logging
from asyncio import TaskGroup
from datetime import UTC, datetime
from importlib.metadata import version

from asyncua import ua

from millside.config.links import OpcUa
from millside.frontend.controls import Controls
from millside.frontend.opcua import session
from millside.frontend.opcua.guards import GuardedServer, standard_id
from millside.frontend.opcua.nodes import NAMESPACE, Nodes
from millside.frontend.reports import AgentReports
from millside.plc.opcua.pki import Pki

log = logging.getLogger(__name__)

OPERATION_LIMITS = {
    "MaxNodesPerRead": session.MAX_OPERATIONS,
    "MaxNodesPerBrowse": session.MAX_OPERATIONS,
    "MaxNodesPerTranslateBrowsePathsToNodeIds": session.MAX_OPERATIONS,
    "MaxMonitoredItemsPerCall": session.MAX_ITEMS,
    "MaxNodesPerWrite": 1,
    "MaxNodesPerMethodCall": 1,
}


async def start_opcua(settings: OpcUa, reports: AgentReports, controls: Controls, jobs: TaskGroup) -> None:
    url = f"opc.tcp://{settings.address}"
    server = GuardedServer(url, Pki(reports.line), encrypted=settings.encrypted)
    nodes = Nodes(server, reports, switchable=settings.fallback)
    server.set_server_name(f"Millside {reports.line.line}")
    server.set_identity_tokens([ua.AnonymousIdentityToken, ua.UserNameIdentityToken])
    server.product_uri = NAMESPACE
    inner = server.iserver
    inner.create_session = lambda name, **_: session.ClientSession(inner, nodes, controls, name)  # type: ignore[method-assign]
    inner.max_subscriptions = session.MAX_SUBSCRIPTIONS
    inner.max_monitored_item_queue_size = session.MAX_QUEUE
    inner.max_unacked_messages_per_subscription = 10

    await server.init()
    await server.set_build_info(NAMESPACE, "Millside", "Millside", version("millside"), "", datetime.now(UTC))
    for name, most in OPERATION_LIMITS.items():
        node = server.get_node(standard_id(f"Server_ServerCapabilities_OperationLimits_{name}"))
        await node.write_value(most, ua.VariantType.UInt32)
    await nodes.build()
    await server.start()
    jobs.create_task(nodes.mirror())
    log.info("The OPC UA server is at %s", url)
