"""The answers in the journal that a broker has missed, for the publisher and for Sparkplug.

Each of the two keeps its own mark, the journal id up to which the broker has everything.
"""

from collections.abc import Collection

from millside.core.line import Line
from millside.core.status import Answer
from millside.journal.database import Journal

MQTT_MARK = "mqtt"  # the name of the publisher's mark in the journal
BATCH = 5  # small steps, since the publisher shares its event loop with the PLC


def next_batch(
    line: Line, journal: Journal, mark: int, newest: int, sent: Collection[int]
) -> tuple[list[Answer], int]:
    """The oldest that were not `sent` live, and the mark once the broker has them. After a full batch, there
    may be more. Decisions after the id `newest` are still on their way to the PLC."""
    if mark > journal.last_id():  # the journal has begun anew
        mark = 0
    answers = []
    for number in journal.decision_ids(mark, newest, len(sent) + BATCH):
        mark = number
        if number not in sent and (entry := journal.entry(number)):
            answers.append(entry.answer(line))
        if len(answers) == BATCH:
            break
    return answers, mark
