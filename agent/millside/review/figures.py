"""What a stretch of the journal says about a line: as a whole, and by month, bundle, grade or input."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from millside.core.line import Line
from millside.core.records import Switch
from millside.errors import MillsideError
from millside.journal.database import Journal
from millside.journal.intake import left_out_counts
from millside.journal.queries import last_simulated
from millside.journal.step_tests import last_step_test
from millside.review.gain import Paired, bad_of, by_grade, mean
from millside.review.ledger import Column, Ledger, Rows, key

CHECKED_COILS = 20_000
BINS, MOST_GROUPS = 10, 40
TRIM_DOUBT = 0.1  # a trim may always act so much more or less than the line file's gains say
QUARTER_HOUR = 900  # every time zone begins its months at one

Period = tuple[float, float]


class NoCoils(MillsideError):
    pass


def figure(value: float | None, scale: float | None = None, sign: str = "") -> str:
    """With the decimals that give `scale` three figures, so that a column lines up. Default: its own size."""
    if value is None or not math.isfinite(value):
        return "\N{EN DASH}"
    decimals = max(0, 2 - math.floor(math.log10(abs(scale or value) or 1)))
    return f"{value:{sign}z.{decimals}f}".replace("-", "\N{MINUS SIGN}")


def _switch_changes(journal: Journal) -> Iterator[tuple[int, float, Switch]]:
    """A new bundle, or a person's word, ends some verdicts whether they stood or not."""
    was_on: dict[str, bool] = {}
    for number, when, switch in journal.records(kind="switch"):
        if switch.on or was_on.get(switch.name):
            yield number, when, switch
        was_on[switch.name] = switch.on


@dataclass
class Tally:
    """Some of a review's coils."""

    review: "Review"
    rows: Rows

    def count(self, fact: str) -> Counter[str]:
        """How many coils have each text there."""
        keys, counts = np.unique(self.rows[fact], return_counts=True)
        texts = (self.review.texts[each] for each in keys)
        return Counter({text: int(count) for text, count in zip(texts, counts, strict=True) if text})

    @property
    def bad_share(self) -> float | None:
        return mean(bad_of(self.rows))

    def by_the_model(self, among: Column | bool = True) -> float | None:
        """Of the coils that wanted an answer, the share that got the model's and are `among` those."""
        return mean(((self.rows.source == key("model")) & among)[self.rows.wanted])

    @property
    def errors(self) -> Column:
        """Of the line's first source."""
        return np.where(self.rows.stepped, np.nan, self.rows[self.review.subject])

    @cached_property
    def misses(self) -> Paired | None:
        """A mill takes the trim out of the same bars. Other lines go by the plant's own coils."""
        rows, plant = self._compared, self.review.plant
        if not self.review.line.law.gives_trims:
            return by_grade(rows.miss**2, rows.grade, plant.miss**2, plant.grade)
        doubt = 2 * self.review.trim_doubt * abs(mean(rows.untrimmed * rows.effect) or 0)
        return Paired.of(rows.miss**2, rows.untrimmed**2, doubt)

    @cached_property
    def bad(self) -> Paired | None:
        rows, plant, line = self._compared, self.review.plant, self.review.line
        if not line.law.gives_trims:
            return by_grade(bad_of(rows), rows.grade, bad_of(plant), plant.grade)
        # A bar that was marked as not good has no crown to judge, and stays bad.
        usual = np.where(np.isnan(rows.untrimmed), bad_of(rows), abs(rows.untrimmed) > line.watch.tolerance)
        return Paired.of(bad_of(rows), usual)

    @property
    def _compared(self) -> Rows:
        """Those that Millside set. While a mill's gains are disputed, no trim can be taken out."""
        unknown = self.review.disputed and self.review.line.law.gives_trims
        return self.rows[:0] if unknown else self.rows[self.rows.applied]

    @property
    def expected(self) -> Paired | None:
        """The misses of the coils that ran without Millside, had they run with it."""
        rows, quality = self.rows[self.rows.by_hand], self.review.line.law.quality
        error = np.where(rows.source == key("model"), rows.model, rows.formula)
        return Paired.of((quality.slope * error if quality else rows.truth + rows.effect) ** 2, rows.miss**2)


class Review:
    def __init__(self, line: Line, journal: Journal, period: Period = (0, math.inf), by: str = "") -> None:
        """`by` is the input that `by_input` groups by. Without it, that is the grade."""
        ledger, (since, until), parts = Ledger(line, journal), period, []
        for block, values in ledger.read(ledger.blocks, by):
            chosen = block.counts & (block.time >= since) & (block.time < until)
            parts.append((block[chosen], values[chosen], block[block.counts & block.by_hand]))
        if not any(len(chosen) for chosen, _, _ in parts):
            raise NoCoils("the journal has no coil in that time")
        rows: Rows
        rows, self.values, plant = (np.concatenate(each) for each in zip(*parts, strict=True))
        self.line, self.by, self.texts = line, by, ledger.texts
        self.plant: Rows = plant.view(np.recarray)  # its own practice, from the whole journal
        self.rows = rows = rows.view(np.recarray)
        self.whole, self.recent = Tally(self, rows), Tally(self, rows[-CHECKED_COILS:])
        self.simulated = bool(np.any(rows.id <= last_simulated(line, journal)))
        self.step_test, self.standing = last_step_test(line, journal), journal.switches()
        self.tested = self.step_test.against(line.law.step_design()) if self.step_test else None
        self.disputed = self.tested is not None and self.tested.verdict != "confirmed"
        self.trim_doubt = max(TRIM_DOUBT, self.tested.high - self.tested.value if self.tested else 0)
        self.left_out = left_out_counts(journal)
        self.gaps = [record for record in journal.records(kind="gap") if since <= record[1] < until]
        self.switches = [record for record in _switch_changes(journal) if since <= record[1] < until]
        # A coil that came while no model ran belongs to the bundle before it.
        self._bundles = rows.bundle[np.maximum.accumulate(np.where(rows.bundle, np.arange(len(rows)), 0))]
        self.bundle = self.texts[self._bundles[-1]]
        # An edit of the line file begins a new record for the checks, if it would have changed an answer.
        current = self.recent.rows.id > rows.id[rows.obsolete].max(initial=0)
        of_the_bundle = self._bundles[-CHECKED_COILS:] == key(self.bundle)
        self.current = Tally(self, self.recent.rows[current])
        self.latest = Tally(self, self.recent.rows[current & of_the_bundle])
        self.subject = "model" if line.bundle or self.bundle else "formula"

    def missed(self, after: int = 0) -> int:
        """Where no counter says how many, a request that stood unanswered in the PLC is one."""
        gaps = [gap for number, _, gap in self.gaps if number > after]
        return sum(int(bool(gap.coil_id)) if gap.requests is None else gap.requests for gap in gaps)

    def steered_by(self, source: str) -> Tally:
        rows = (self.latest if source == "model" else self.current).rows
        return Tally(self, rows[rows.applied & (rows.source == key(source))])

    def by_month(self) -> dict[str, Tally]:
        quarters = np.unique(self.rows.time // QUARTER_HOUR * QUARTER_HOUR)[::-1].tolist()
        starts = {time.strftime("%Y-%m", time.localtime(each)): each for each in quarters}
        months = np.digitize(self.rows.time, sorted(starts.values()))
        return self._tallies({name: months == number for number, name in enumerate(sorted(starts), 1)})

    def by_bundle(self) -> dict[str, Tally]:
        return self._by_text(self._bundles, "No model")

    def on_probation(self) -> dict[str, Tally]:
        return {name: tally for name, tally in self._by_text(self.rows.probation, "").items() if name}

    def by_input(self) -> dict[str, Tally]:
        values = self.values
        if not self.by:
            return self._by_text(self.rows.grade, "No grade")
        if values.dtype.kind == "U":
            return self._by_text(np.where(values == "nan", "", values), "No value")
        edges = np.unique(known := values[np.isfinite(values)])
        if len(edges) > 2 * BINS:
            edges = np.unique(np.quantile(known, np.arange(BINS) / BINS, method="higher"))
        groups = {}
        for low, high in pairwise([*edges, math.inf]):
            inside = (values >= low) & (values < high)
            groups[" to ".join(dict.fromkeys([f"{low:.7g}", f"{values[inside].max():.7g}"]))] = inside
        return self._tallies(groups | {"No value": ~np.isfinite(values)})

    def _by_text(self, keys: Column, nameless: str) -> dict[str, Tally]:
        """The commonest texts, or keys of texts, in the order in which they first came."""
        distinct, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
        shown = sorted(np.argsort(-counts)[:MOST_GROUPS], key=lambda at: firsts[at])
        groups = {self.texts.get(each, each) or nameless: keys == each for each in distinct[shown].tolist()}
        return self._tallies(groups | {"All others": ~np.isin(keys, distinct[shown])})

    def _tallies(self, groups: dict[str, Column]) -> dict[str, Tally]:
        return {name: Tally(self, self.rows[chosen]) for name, chosen in groups.items() if chosen.any()}

    @cached_property
    def errors(self) -> dict[str, Column]:
        """Each source's, for the latest bundle. All have a number for the same coils, where they can."""
        rows = self.latest.rows
        sources = [name for name in ("model", "formula") if np.isfinite(rows[name]).any()]
        scored = np.isfinite(sum(rows[name] for name in ["truth", *sources])) & ~rows.stepped
        if not (sources and scored.any()):
            return {}
        errors = {name: rows[name] for name in sources} | {self.line.law.words.practice: rows.plant}
        if not self.line.law.aim_input:
            errors[self.line.law.words.nothing] = rows.truth[scored].mean() - rows.truth
        errors = {name: np.where(scored, each, np.nan) for name, each in errors.items()}
        return {name: each for name, each in errors.items() if np.isfinite(each).any()}
