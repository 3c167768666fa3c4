"""Finding coils: every page in either direction, with its gaps."""

import random

import pytest

from millside.core.records import Ack, Delivery, Gap, Outcome
from millside.journal.database import Entry, Journal
from millside.review.listing import FILTERS, MissedCoils, Search, list_coils, why_not_found
from tests.support.lines import Bench, heater_line

KINDS = ["all", *FILTERS]


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """The line, its journal, the coils that each filter should find, and how many were missed."""
    draw, bench = random.Random(1), Bench(heater_line())
    expected, missed = {name: [] for name in KINDS}, 0
    with Journal(tmp_path_factory.mktemp("listing"), create=True) as journal:
        for number in range(90):
            while draw.random() < 0.15:
                journal.append(gap := Gap(draw.randint(0, 3)), durable=False)
                missed += gap.requests
            coil, kind = f"{draw.choice(['Ä', 'B'])}{number}", draw.choice(KINDS)
            decision = bench.ask(
                coil, model=900.0 if kind == "formula" else 530.0, kind="GI" if kind == "none" else "GA"
            )
            bench.state.switches.clear()  # so that no latch turns the later coils to the formula
            journal.append(decision, durable=False)
            journal.append(Delivery(coil, "written", 1.0), durable=False)
            journal.append(Ack(coil, bench.sequence, kind not in ("refused", "none")), durable=False)
            journal.append(Outcome(coil, good=kind not in ("bad", "none")), durable=False)
            for name in {"all", kind}:
                expected[name].insert(0, coil)
        yield bench.line.model_copy(update={"state_dir": journal.path.parent}), journal, expected, missed


@pytest.mark.parametrize("only", KINDS)
@pytest.mark.parametrize("text", ["", "ä"])
def test_paging_down_and_up_shows_each_coil_and_each_gap_once(filled, only, text):
    line, journal, expected, missed = filled
    down = [list_coils(line, journal, Search(text, only), 7)]
    while down[-1].older is not None:
        down.append(list_coils(line, journal, Search(text, only, before=down[-1].older), 7))
    up = [down[-1]]
    while up[0].newer is not None:
        up.insert(0, list_coils(line, journal, Search(text, only, before=up[0].newer), 7))

    for pages in (down, up):
        items = [item for page in pages for item in page.items]
        coils = [item.decision.request.coil_id for item in items if isinstance(item, Entry)]
        if pages is up:  # the newest page is a full one, so it repeats some of the next
            assert list(dict.fromkeys(coils)) == [coil for coil in expected[only] if text.upper() in coil]
            continue
        assert coils == [coil for coil in expected[only] if text.upper() in coil] != []
        gaps = sum(item.coils for item in items if isinstance(item, MissedCoils))
        assert gaps == (missed if (text, only) == ("", "all") else 0)


def test_a_missed_coil_shows_its_own_gap_however_old(tmp_path):
    bench = Bench(heater_line())
    with Journal(tmp_path, create=True) as journal:
        for missed in range(2, 12):
            journal.append(bench.ask(f"C{20 * missed}", model=530.0), durable=False)
            journal.append(Gap(missed, coil_id=f"last of {missed}"), durable=False)
        for coil, missed in (("C43", 2), ("c99", 4), ("C101", 5), ("Last of 3", 3)):
            [_, gap] = why_not_found(journal, coil)
            assert f": {missed} coils got no answer" in gap
