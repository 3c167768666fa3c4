"""What a law may remember of earlier coils. Each method does nothing until a law overrides it."""

from millside.core.coil import Arrival, Coil
from millside.core.faults import Fault, Finding
from millside.core.model_card import Card
from millside.core.records import Decision, Resync, Situation, Step, Switch


class LawMemory:
    """What a law carries from coil to coil. It learns only from records, so a restart rebuilds it."""

    def describe(self, arrival: Arrival, situation: Situation) -> None:
        """Adds this coil's derived inputs and restrictions to `situation`. The memory stays as it is."""

    def restrictions(self) -> list[Finding]:
        """The restrictions that the next coil will have, as far as they are known before it comes."""
        return []

    def test_step(self, switches: dict[str, Switch], time: float) -> Step | None:
        """The next move of a running test."""
        return None

    def note_coil(self, arrival: Arrival) -> None:
        """The coil has been decided."""

    def note_decision(self, decision: Decision) -> None:
        """Any decision, also one that refused its request."""

    def note_result(self, coil: Coil) -> None:
        """The coil has a result, or one that has changed."""

    def note_missed_coils(self) -> None:
        """Coils may have gone by unseen."""

    def note_resync(self, resync: Resync) -> None:
        """The plant has listed coils that the agent missed."""

    def note_reset(self, latch: Fault) -> None:
        """A latch was reset, so the evidence for it is dropped."""

    def find(self, coil_id: str) -> Coil | None:
        """A coil that the law knows of, although the agent was never asked about it."""
        return None

    def due(self, switches: dict[str, Switch], card: Card | None) -> list[Switch]:
        """The switches that the law's own checks call for now."""
        return []
