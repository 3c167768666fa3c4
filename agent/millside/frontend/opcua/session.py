"""What a client may do once it is in: read and subscribe within limits, and work the switches if entitled."""

from collections.abc import Awaitable, Callable, Sized
from functools import partial
from typing import Any

from asyncua import ua
from asyncua.common.utils import ServiceError
from asyncua.crypto import permission_rules
from asyncua.server.internal_server import InternalServer
from asyncua.server.internal_session import InternalSession
from asyncua.server.subscription_service import SubscriptionService
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.status_codes import StatusCodes

from millside.errors import MillsideError
from millside.frontend.controls import Controls, Denied
from millside.frontend.opcua.nodes import METHODS, REQUEST, Nodes, node_id
from millside.frontend.users import User
from millside.journal.database import JournalError

MAX_OPERATIONS = 500
MAX_REFERENCES = 100
MAX_SUBSCRIPTIONS = 10
MAX_ITEMS = 500
MAX_QUEUE = 50
MIN_INTERVAL_MS = 100.0
MAX_INTERVAL_MS = 3_600_000.0


def _limit(operations: Sized | None, most: int = MAX_OPERATIONS) -> None:
    if not operations:
        raise ServiceError(StatusCodes.BadNothingToDo)
    if len(operations) > most:
        raise ServiceError(StatusCodes.BadTooManyOperations)


def _revise(params: ua.CreateSubscriptionParameters | ua.ModifySubscriptionParameters) -> None:
    interval_ms = max(MIN_INTERVAL_MS, params.RequestedPublishingInterval)  # also for NaN
    params.RequestedPublishingInterval = min(MAX_INTERVAL_MS, interval_ms)
    params.MaxNotificationsPerPublish = 0  # an answer is never split over two messages


class ClientSession(InternalSession):
    def __init__(self, server: InternalServer, nodes: Nodes, controls: Controls, peer: Any) -> None:
        # With a service of its own, a session cannot change or delete another's subscriptions.
        subscriptions = SubscriptionService(server.aspace, server)
        super().__init__(server, server.aspace, subscriptions, str(peer), external=True)
        self.nodes = nodes
        self.controls = controls
        self.address: str = peer[0]
        self.person: User | None = None

    async def activate_session(
        self, params: ua.ActivateSessionParameters, peer_certificate: bytes | None
    ) -> ua.ActivateSessionResult:
        token, person = params.UserIdentityToken, None
        if isinstance(token, ua.UserNameIdentityToken):
            if (token.EncryptionAlgorithm or "").endswith("rsa-1_5"):  # its padding errors give the key away
                raise ServiceError(StatusCodes.BadIdentityTokenRejected)
            try:
                name, password = self.iserver.decrypt_user_token(self, token)
                person = await self.controls.log_in(name or "", password or "", self.address)
            except (MillsideError, OSError, ValueError):
                raise ServiceError(StatusCodes.BadUserAccessDenied) from None
        result = await super().activate_session(params, peer_certificate)
        self.person, self.user = person, permission_rules.User(permission_rules.UserRole.User)
        return result

    async def close_session(self, delete_subs: bool = True) -> None:
        await super().close_session(delete_subs=True)

    async def read(self, params: ua.ReadParameters) -> list[ua.DataValue]:
        _limit(params.NodesToRead)
        await self.nodes.refresh()  # in case this process was held up past an answer's life
        return await super().read(params)

    async def browse(self, params: ua.BrowseParameters) -> list[ua.BrowseResult]:
        _limit(params.NodesToBrowse)
        asked = params.RequestedMaxReferencesPerNode
        params.RequestedMaxReferencesPerNode = min(asked or MAX_REFERENCES, MAX_REFERENCES)
        return await super().browse(params)

    async def translate_browsepaths_to_nodeids(
        self, params: list[ua.BrowsePath]
    ) -> list[ua.BrowsePathResult]:
        _limit(params)
        return await super().translate_browsepaths_to_nodeids(params)

    async def create_subscription(
        self,
        params: ua.CreateSubscriptionParameters,
        callback: Callable[..., Any],
        request_callback: Callable[..., Any] | None = None,
    ) -> ua.CreateSubscriptionResult:
        _revise(params)
        return await super().create_subscription(
            params, partial(_publish_in_order, callback), request_callback
        )

    def modify_subscription(self, params: ua.ModifySubscriptionParameters) -> ua.ModifySubscriptionResult:
        _revise(params)
        return super().modify_subscription(params)

    async def create_monitored_items(
        self, params: ua.CreateMonitoredItemsParameters
    ) -> list[ua.MonitoredItemCreateResult]:
        subscriptions = self.subscription_service.subscriptions.values()
        _limit(
            params.ItemsToCreate,
            MAX_ITEMS - sum(len(s.monitored_item_srv._monitored_items) for s in subscriptions),
        )
        return await super().create_monitored_items(params)

    async def modify_monitored_items(
        self, params: ua.ModifyMonitoredItemsParameters
    ) -> list[ua.MonitoredItemModifyResult]:
        _limit(params.ItemsToModify)
        for item in params.ItemsToModify:
            item.RequestedParameters.QueueSize = min(item.RequestedParameters.QueueSize or 1, MAX_QUEUE)
        return await super().modify_monitored_items(params)

    async def write(self, params: ua.WriteParameters) -> list[ua.StatusCode]:
        """Nothing that a client writes ever reaches the address space."""
        _limit(params.NodesToWrite, 1)
        (item,) = params.NodesToWrite
        is_request = (item.NodeId, item.AttributeId) == (node_id(REQUEST), AttributeIds.Value)
        if not self.nodes.switchable or not is_request:
            return [ua.StatusCode("BadNotWritable")]
        on = item.Value.Value and item.Value.Value.Value
        if (
            not isinstance(on, bool)
            or item.IndexRange
            or not (item.Value.StatusCode or ua.StatusCode()).is_good()
        ):
            return [ua.StatusCode("BadTypeMismatch")]
        why = self._standing_reason() if on else None
        switch = self.controls.switch(self.person, "opcua", on, why or f"written from {self.address}")
        return [await _attempt(switch)]

    def _standing_reason(self) -> str | None:
        """A write carries no reason, and must not replace one that this user has given."""
        status, name = self.nodes.reports.status, self.person.name if self.person else None
        asks = status.fallback.asks if status else ()
        return next((ask.why for ask in asks if (ask.channel, ask.who) == ("opcua", name)), None)

    async def call(self, params: list[ua.CallMethodRequest]) -> list[ua.CallMethodResult]:
        _limit(params, 1)
        return [ua.CallMethodResult(StatusCode=await self._call(params[0]))]

    async def _call(self, request: ua.CallMethodRequest) -> ua.StatusCode:
        name = next((name for name in METHODS if node_id(name) == request.MethodId), None)
        if name is None or not self.nodes.switchable:
            return ua.StatusCode("BadMethodInvalid")
        arguments = [argument.Value for argument in request.InputArguments or []]
        if list(map(type, arguments)) != list(METHODS[name].values()) or not arguments[-1].strip():
            return ua.StatusCode("BadInvalidArgument")
        if len(arguments) == 1:
            return await _attempt(self.controls.reset(self.person, arguments[0]))
        return await _attempt(self.controls.switch(self.person, "opcua", *arguments))


async def _attempt(action: Awaitable[object]) -> ua.StatusCode:
    try:
        await action
    except Denied:
        return ua.StatusCode("BadUserAccessDenied")
    except (JournalError, OSError):
        return ua.StatusCode("BadDeviceFailure")
    except MillsideError:
        return ua.StatusCode("BadInvalidArgument")
    return ua.StatusCode()


async def _publish_in_order(
    send: Callable[..., Awaitable[None]], result: ua.PublishResult, *request: Any
) -> None:
    """asyncua groups changes by node, so a client would hear `Valid` before the answer that it is for."""
    for data in result.NotificationMessage.NotificationData:
        if isinstance(data, ua.DataChangeNotification):
            data.MonitoredItems.sort(
                key=lambda item: ((stamp := item.Value.ServerTimestamp) and stamp.timestamp()) or 0
            )
    await send(result, *request)
