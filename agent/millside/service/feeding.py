"""Connects the line's feeds to the running agent. It is imported only for a line that has feeds."""

from collections.abc import Coroutine

from millside.feeds.hub import Feeds
from millside.feeds.source import FeedHost
from millside.service.coordinator import Coordinator


def connect_feeds(coordinator: Coordinator) -> Coroutine[None, None, None]:
    recorder = coordinator.recorder
    host = FeedHost(
        coordinator.alarms.report, coordinator.take, lambda: recorder.state.recent, recorder.opened
    )
    feeds = Feeds(coordinator.line, host)
    coordinator.add_feed_inputs = feeds.complete
    return feeds.run()
