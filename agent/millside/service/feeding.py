"""Connects the line's feeds to the running agent. It is imported only for a line that has feeds."""

from collections.abc import Coroutine

from millside.core.records import Outcome
from millside.feeds.hub import Feeds
from millside.feeds.source import FeedHost
from millside.journal.reader import Entry
from millside.service.coordinator import Coordinator


def connect_feeds(coordinator: Coordinator) -> Coroutine[None, None, None]:
    recorder = coordinator.recorder

    def known_parts(coil_id: str) -> list[Outcome]:
        with recorder.guarded():
            return [part for entry in recorder.opened().entries(coil_id=coil_id) for part in entry.parts]
        return []

    def entry_before(number: int) -> Entry | None:
        with recorder.guarded():
            return next(recorder.opened().entries(before=number, newest_first=True, limit=1), None)
        return None

    host = FeedHost(
        coordinator.alarms.report,
        coordinator.finished,
        lambda: recorder.state.recent.coils,
        known_parts,
        entry_before,
    )
    feeds = Feeds(coordinator.line, host)
    coordinator.add_feed_inputs = feeds.complete
    return feeds.run()
