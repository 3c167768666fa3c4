"""asyncua's client, as the tests of the agent's own server use it."""

import asyncio
import time

from asyncua import Client, ua

from tests.agent.frontend.site import PASSWORD


def client_for(url, user=None, password=PASSWORD):
    client = Client(url, timeout=30)
    if user:
        client.set_user(user)
        client.set_password(password)
    return client


def node(client, name):
    return client.get_node(ua.NodeId(name, 2))


async def read(client, *names):
    """In one call. A value that is not good comes as its status code's name."""
    values = await client.read_attributes([node(client, name) for name in names])
    return [data.Value.Value if data.StatusCode.is_good() else data.StatusCode.name for data in values]


async def eventually(ask, expected):
    deadline = time.monotonic() + 30
    while (found := await ask()) != expected:
        assert time.monotonic() < deadline, f"still {found}"
        await asyncio.sleep(0.02)
