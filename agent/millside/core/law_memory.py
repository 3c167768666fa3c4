"""What a law may remember of earlier coils. Each method does nothing until a law overrides it."""

from collections.abc import Sequence

from millside.core.coil import Arrival, Coil
from millside.core.model_card import Card
from millside.core.records import Situation


class LawMemory:
    """What a law carries from coil to coil. It learns only from records, so a restart rebuilds it."""

    def describe(self, arrival: Arrival, situation: Situation) -> None:
        """Adds this coil's derived inputs and restrictions to `situation`. The memory stays as it is."""

    def note_coil(self, arrival: Arrival) -> None:
        """The coil has been decided."""

    def note_result(self, coil: Coil) -> None:
        """The coil has a result, or one that has changed."""

    def harm(self, coils: Sequence[Coil], card: Card | None) -> str | None:
        """Why these coils show that its trims work backwards, if they do."""
        return None
