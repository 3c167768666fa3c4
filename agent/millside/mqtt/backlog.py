"""The answers in the journal that a broker has missed: one cursor, for the publisher and for Sparkplug.

Each of the two keeps its own mark, the journal id up to which the broker has everything.
"""

from dataclasses import dataclass

from millside.core.line import Line
from millside.core.status import Answer
from millside.journal.database import Journal

MQTT_MARK = "mqtt"  # the name of the publisher's mark in the journal
BATCH = 5  # small steps, since the publisher shares its event loop with the PLC
MAX_SENT = 1000  # beyond that, an answer that went out live also comes as history


@dataclass(frozen=True)
class Batch:
    answers: list[Answer]
    mark: int  # once the broker has them
    more: bool


class Backlog:
    def __init__(self, line: Line) -> None:
        self.line = line
        self._sent: set[int] = set()

    def sent_live(self, answer: Answer) -> None:
        """The broker has this one, so it is left out."""
        if answer.id and len(self._sent) < MAX_SENT:
            self._sent.add(answer.id)

    def next_batch(self, journal: Journal, mark: int, newest: int) -> Batch:
        """Oldest first. Decisions after the id `newest` are still on their way to the PLC."""
        if mark > journal.last_id():  # the journal has begun anew
            mark = 0
        self._sent = {number for number in self._sent if mark < number <= newest}
        answers: list[Answer] = []
        for number in journal.decision_ids(mark, newest, len(self._sent) + BATCH + 1):
            if number not in self._sent:
                if len(answers) == BATCH:
                    return Batch(answers, mark, more=True)
                if entry := journal.entry(number):
                    answers.append(entry.answer(self.line))
            mark = number
        return Batch(answers, mark, more=False)
