"""The review of a line, as `millside report` and the Results tab give it."""

import os
import re
import shutil
import sqlite3
from dataclasses import replace
from functools import reduce
from html import unescape
from random import Random

import numpy as np
import pytest
import yaml

from millside.bundle.manifest import read_manifest
from millside.config.links import Web
from millside.core.authority import REJECTED, Shift
from millside.core.coil import Doubt
from millside.core.faults import Fault, Finding
from millside.core.records import Decision, Delivery, Gap, Outcome, Switch
from millside.core.scores import rms
from millside.frontend.reports import AgentReports
from millside.frontend.web.pages import Pages
from millside.journal.database import Journal
from millside.journal.queries import judged
from millside.review import ledger
from millside.review.checks import criteria
from millside.review.figures import Review
from millside.review.listing import Search
from millside_sim.closed_loop.trial import shipped_line
from tests.e2e.test_journal_commands import Site
from tests.support import ROOT
from tests.support.gains import stated_and_true
from tests.support.lines import Bench, line_of

BUNDLE = ROOT / "tests" / "fixtures" / "format1" / "bundles" / "hsm"
QUALITY = {"target": 10, "good": [8.5, 11.5], "slope": 0.13}
DAY = 86400


def words(page):
    return " ".join(unescape(re.sub(r"(?s)<style>.*</style>|<[^>]*>", " ", page)).split())


def under_bundle(site, name, **changes):
    """From now on, the site's records name this bundle, and have these changes, by their kind."""

    def keep(record):
        if isinstance(record, Decision):
            record.bundle = name
        kept = changes.get(type(record).__name__)
        site.journal.append(replace(record, **kept) if kept else record, durable=False)

    site.loop.keep = keep


def mill(folder, **options):
    site = Site(folder, **options)
    shutil.copytree(BUNDLE, site.line.bundle)
    under_bundle(site, read_manifest(BUNDLE).id)
    return site


class Lab:
    """A plain line whose journal a test fills coil by coil."""

    def __init__(self, folder, **law):
        law = {"law": "direct", "limits": [490, 570], "only": {"kind": ["GA"]}} | law
        results = ["good", "quality"] if "quality" in law else ["good"]
        self.line = line_of(["speed", "class", "kind"], results, law, state_dir=str(folder), bundle="none")
        self.journal, self.bench = Journal(folder, create=True), Bench(self.line)
        self.bench.time = 1.8e9

    def make(self, mode, model=530.0, grade="IF", kind="GA", **result):
        self.bench.state.switches.clear()
        self.bench.time += 3600
        decision = replace(self.bench.ask(model=model, kind=kind, **{"class": grade}), mode=mode)
        coil = decision.request.coil_id
        for record in (decision, Delivery(coil, "written", 1.0), Outcome(coil, **result)):
            self.journal.append(record, durable=False)
        return decision

    def pages(self):
        return Pages(AgentReports(self.line), Web())

    def checks(self):
        return {each.name: each for each in criteria(Review(self.line, self.journal))}


def test_the_report_supports_leaving_shadow_only_on_enough_good_results_and_a_checked_bundle(tmp_path):
    site = mill(tmp_path, mode="shadow")
    site.roll(40)
    assert "Stay in shadow" in site.report()
    site.roll(200)
    site.journal.append(Switch("fallback.cli", True, "anna"))
    site.journal.append(Switch("fallback.cli", False, "<script>alert(1)</script>"))
    page = site.report()
    assert "supports leaving shadow" in page and "With it they would have been" in page
    assert "<script" not in page and "<script>alert(1)" in unescape(page)
    assert "no coil in that time" in site.command("report", "--until", "2020-01-01", code=1)
    shutil.rmtree(site.line.bundle)
    assert "missing or replaced" in site.report()
    assert "not checked" in site.report() and "Every check is met" not in site.report()


@pytest.fixture(scope="module")
def shadowed(tmp_path_factory):
    site = mill(tmp_path_factory.mktemp("shadowed"), mode="shadow")
    site.roll(240)
    return site, site.config.read_text()


@pytest.mark.parametrize(
    ("changes", "stands"),
    [
        ({"setpoint.formula.intercept": 1.5}, False),
        ({"setpoint.formula": None}, False),
        ({"setpoint.limits": [-1, 1]}, False),
        ({"setpoint.only": {"B": ["1"]}}, False),
        ({"plc.inputs.B.scale": 1.01}, False),
        ({"plc.inputs.B.range": [600, 601]}, False),
        ({"model.max_gap": 0.1}, False),
        ({"model.max_correction": 0}, False),
        ({"model.max_gap": 50, "plc.inputs.B.range": [1, 5000], "web.port": 8099}, True),
    ],
)
def test_the_verdict_rests_on_no_answer_that_todays_line_file_would_not_give(shadowed, changes, stands):
    site, text = shadowed
    site.config.write_text(text)
    assert "supports leaving shadow" in site.report()
    settings = yaml.safe_load(text)
    for place, value in changes.items():
        *sections, name = place.split(".")
        reduce(lambda outer, key: outer.setdefault(key, {}), sections, settings)[name] = value
    site.config.write_text(yaml.safe_dump(settings, sort_keys=False))
    page = site.report()
    assert ("supports leaving shadow" in page, "has been edited" not in page) == (stands, stands)


def test_a_formula_that_is_added_is_checked_on_the_coils_that_come_after_it(tmp_path):
    lab = Lab(tmp_path, quality=QUALITY)
    lab.make("shadow", measured=530.0, quality=10.0)
    lab = Lab(tmp_path, quality=QUALITY, formula={"intercept": 531})
    lab.bench.sequence = 1
    assert not len(Review(lab.line, lab.journal).latest.rows)
    later = [lab.make("shadow", measured=530.0, quality=quality).id for quality in (9.8, 10.1)]
    assert Review(lab.line, lab.journal).latest.rows.id.tolist() == later


def test_a_refusal_a_failed_write_and_a_missed_coil_each_fail_the_report_and_a_restart_does_not(tmp_path):
    site, bundle = mill(tmp_path), read_manifest(BUNDLE).id
    site.roll(240)
    site.journal.append(Gap(None, 0))
    assert "Every check is met" in site.report() and "from the PLC. 0 " in words(site.report())
    site.journal.append(Gap(10))
    assert "needs a look: 1 of" in site.report() and "missed: at most 0 10 NO" in words(site.report())
    for state, check in (("written", "PLC refused"), ("failed", "never reached the PLC")):
        under_bundle(site, bundle, Delivery={"state": state}, Ack={"accepted": False})
        site.roll(1)
        assert f"{check}: at most 0 1 NO" in words(site.report())


def test_a_mills_gain_is_on_the_same_bars_across_bundles_and_the_checks_on_the_latest(tmp_path):
    site = Site(tmp_path, mode="shadow")
    site.roll(60)
    site.loop.line = site.loop.state.line = site.line.model_copy(update={"mode": "live"})
    site.plant.shift = 5  # a harder month, which is no fault of Millside's
    results = []
    for name, bars in (("old", 150), ("new", 50)):
        under_bundle(site, name)
        results += [turn.result.truth for turn in site.loop.run(bars)]
    review = Review(site.line, site.journal)
    true = [rms(truth[name] for truth in results) for name in ("error", "untrimmed_error")]
    assert review.whole.misses.rms == pytest.approx(true, rel=0.03)
    assert {name: len(each.rows) for name, each in review.by_bundle().items()} == {
        "No model": 60,
        "old": 150,
        "new": 50,
    }
    assert "200 coils have a result 50 NO" in words(site.report())

    bad = [
        entry
        for entry in site.journal.entries()
        if abs(entry.outcome.measured - entry.decision.request.values["target"]) > 10
    ]
    listed = Pages(AgentReports(site.line), Web()).coils(Search(only="bad"))
    assert re.findall(r'id="coil-(\d+)"', listed) == [str(entry.id) for entry in reversed(bad)] != []
    for name in ("B", "bar", "blocked1"):
        groups = Review(site.line, site.journal, by=name).by_input()
        assert sum(len(each.rows) for each in groups.values()) == 260 and len(groups) <= 20


def test_a_line_with_only_a_good_flag_is_judged_by_it_in_every_view(tmp_path):
    lab, draw = Lab(tmp_path), Random(1)
    for mode, bad in (("shadow", 2), ("live", 121)):
        for number in draw.sample(range(300), 300):
            last = lab.make(mode, good=number >= bad)
    last = lab.make("live", kind="GI", good=False)
    pages, checks = lab.pages(), lab.checks()
    assert "0.7 % without Millside, against 40.3 % with it" in words(pages.results({}))
    assert checks["The model spoils no more coils than the plant's own setpoints"].met is False
    assert checks["The model could answer 95% of coils"].found == "100.0%"
    listed = re.findall(r'id="coil-(\d+)"', pages.coils(Search(only="bad")))
    assert len(listed) == 50 and str(last.id) not in listed
    assert "came out bad. It was marked as not good" in words(pages.coil(int(listed[0]), Search()))
    months = Review(lab.line, lab.journal).by_month()
    assert (
        list(months) == ["2027-01", "2027-02"]
        and sum(each.count("verdict")["Bad"] for each in months.values()) == 123
    )


def test_the_applied_share_beside_the_models_counts_no_setpoint_of_the_formula(tmp_path):
    lab = Lab(tmp_path, formula={"intercept": 531})
    for mode, model in (("shadow", 530.0), ("live", 530.0), ("live", 999.0), ("live", 999.0)):
        lab.make(mode, model, good=True)
    assert "50.0 % (25.0 % applied)" in words(lab.pages().results({}))


def test_a_product_on_probation_shows_the_models_error_and_stays_out_of_its_score(tmp_path):
    lab = Lab(tmp_path, quality=QUALITY, formula={"intercept": 531})
    lab.make("shadow", 531.0, measured=530.0, quality=10.0)
    new = replace(lab.bench.ask(model=534.0), mode="shadow", product="class DP", source="formula")
    new.findings = [Finding.of(Fault.INPUT_UNTRAINED)]
    for record in (new, Outcome(new.request.coil_id, measured=530.0, quality=10.0)):
        lab.journal.append(record)
    said = words(lab.pages().results({}))
    assert "class DP 1 4.00 +4.00" in said and "Model 1 1.00 +1.00" in said


@pytest.mark.parametrize(("size", "found"), [(1e-5, "+0.0000300"), (1000, "+3000")])
def test_the_checks_write_figures_of_any_size_without_an_exponent(tmp_path, size, found):
    lab = Lab(tmp_path, limits=[0, 100 * size])
    lab.make("shadow", 53 * size, measured=50 * size)
    (bias,) = [check for name, check in lab.checks().items() if "bias" in name]
    assert bias.found.strip() == found and "e+" not in bias.name and "e-" not in bias.name


def test_the_list_of_switches_says_which_mode_began(tmp_path):
    lab = Lab(tmp_path)
    lab.make("shadow")
    lab.journal.append(Switch("mode", True, "line file", "", "shadow"))
    lab.journal.append(Switch("fallback.web", True, "anna", "", '[["ben", "why"]]'))
    said = words(lab.pages().results({}))
    assert "mode shadow, by" in said and "fallback.web on, by" in said


def test_operators_who_do_better_keep_the_line_in_shadow(tmp_path):
    lab, draw = Lab(tmp_path, quality=QUALITY), Random(2)
    for _ in range(220):
        right, off = draw.gauss(530, 12), draw.gauss(0, 1)
        last = lab.make("shadow", right + draw.gauss(0, 3.6), measured=right + off, quality=10 + 0.13 * off)
    checks = lab.checks()
    assert checks["The model clearly beats a constant"].met
    assert checks["The model clearly beats the operators"].met is False
    lab.journal.append(Outcome(last.request.coil_id, good=False, origin="lab"))
    said = words(lab.pages().coil(last.id, Search()))
    assert "came out bad" in said and "inside the window of 8.5 to 11.5" in said


def test_a_change_in_the_mix_of_grades_is_no_gain(tmp_path):
    lab, draw = Lab(tmp_path, quality=QUALITY), Random(3)
    for mode, hard_share in (("shadow", 0.8), ("live", 0.2)):
        for _ in range(300):
            grade, spread = ("hard", 0.9) if draw.random() < hard_share else ("easy", 0.3)
            lab.make(mode, grade=grade, measured=530.0, quality=draw.gauss(10, spread))
    gain = Review(lab.line, lab.journal).whole.misses.rms_cut()
    assert -0.25 < gain.low < 0 < gain.high < 0.25  # the plain figures would say 40 %
    assert set(Review(lab.line, lab.journal, by="class").by_input()) == {"hard", "easy"}


def test_the_kept_ledger_always_says_what_the_gate_says_of_the_whole_journal(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "BLOCK", 128)
    lab, draw = Lab(tmp_path, quality=QUALITY), Random(4)

    def agree():
        review, coils = (
            Review(lab.line, lab.journal),
            list(judged(lab.line, lab.journal, lab.journal.entries())),
        )
        believed = [np.nan if coil.doubt else coil.outcome.quality - 10 for _, coil, _ in coils]
        np.testing.assert_array_equal(review.rows.miss, believed)
        return review.whole.count("doubt")

    def make(coils, spread):
        return [lab.make("live", measured=530.0, quality=draw.gauss(10, spread)) for _ in range(coils)]

    first = make(82, 0.5)
    make(4, 0)
    assert not agree()
    make(20, 0)  # only now is the gauge known to have frozen, a block earlier
    assert agree()[Doubt.FROZEN] >= 24
    lab.journal.append(Outcome(first[3].request.coil_id, quality=99.0, origin="lab"))
    assert agree()[Doubt.IMPOSSIBLE] == 1
    lab.journal.append(
        Switch(REJECTED, True, "anna", value=Shift(first=first[60].id, amount=0).model_dump_json())
    )
    assert agree()[Doubt.REJECTED] == 46
    for path, damage in zip(sorted(tmp_path.glob("review/*")), (0, 30, -300), strict=True):
        path.write_bytes(path.read_bytes()[:damage])
    agree()
    lab.journal.db.execute("DELETE FROM records WHERE id < 100")
    agree()
    monkeypatch.setattr(ledger, "judged_between", None)  # with no news, nothing is judged again
    agree()


def test_a_restored_journal_with_other_results_under_the_same_ids_is_judged_anew(tmp_path):
    lab = Lab(tmp_path, quality=QUALITY)
    coil = lab.make("live", measured=530.0, quality=10.0).request.coil_id
    backup = sqlite3.connect(":memory:")
    lab.journal.db.backup(backup)
    for quality, verdict in ((12.0, "Bad"), (10.5, "Good")):
        backup.backup(lab.journal.db)
        lab.journal.append(Outcome(coil, quality=quality, origin="lab"))
        assert Review(lab.line, lab.journal).whole.count("verdict") == {verdict: 1}
    backup.close()


def test_a_reading_that_is_far_off_does_not_hide_a_coil_that_was_marked_as_not_good(tmp_path):
    lab, draw = Lab(tmp_path, quality=QUALITY), Random(5)
    for good in (False, None):
        lab.make("live", measured=530.0, quality=15.0, good=good)
        for _ in range(5):
            lab.make("live", measured=530.0, quality=draw.gauss(10, 0.4))
    assert Review(lab.line, lab.journal).whole.count("verdict") == {"Bad": 1, "Not believed": 1, "Good": 10}


@pytest.mark.parametrize("acts", [0.0, 0.5])
def test_a_mills_gain_follows_what_the_step_test_found(tmp_path, acts):
    site = mill(tmp_path, gain=acts)
    results = [turn.result.truth for turn in site.loop.run(200)]
    assert "If the trims act as the line file says, the gain" in words(site.report())
    site.command("steptest", "start", "--coils", 100, "--size", 8)
    results += [turn.result.truth for turn in site.loop.run(130)]
    said = words(site.report())
    assert "No gain can be stated, because" in said and "needs a look" in said
    if acts:
        found = Review(site.line, site.journal).tested.value
        mended = site.line.model_copy(
            update={"setpoint": site.line.law.model_copy(update={"gain_scale": found})}
        )
        gain = Review(mended, site.journal).whole.misses.rms_cut()
        own, usual = (rms(truth[name] for truth in results) for name in ("error", "untrimmed_error"))
        assert gain.low < 1 - own / usual < gain.high


async def test_the_overview_leaves_a_quiet_journal_shut_and_still_shows_the_next_result(
    tmp_path, monkeypatch
):
    lab = Lab(tmp_path)
    pages, coil = lab.pages(), lab.make("live", measured=530.0).request.coil_id
    os.utime(tmp_path / "journal.sqlite-wal", (1, 1))
    before = await pages.overview()
    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", None)
        assert await pages.overview() == before
    lab.journal.append(Outcome(coil, good=False, origin="lab"))
    assert 'class="spoilt"' in (await pages.overview())[1] and 'class="spoilt"' not in before[1]


def test_a_line_with_no_results_gets_a_report_that_says_so(tmp_path):
    site = Site(tmp_path, "cgl", {"    good: s=Res.Good": "    #"})
    pages = Pages(AgentReports(site.line), Web())
    assert "has no coil" in pages.results({}) and "No coil was found" in pages.coils(Search(only="bad"))
    site.roll(5)
    assert "no coil has both its prediction and a result" in site.report()


@pytest.mark.parametrize(
    ("shadow_coils", "speed", "verdict"), [(0, 0.528, "Every check is met"), (220, 0.6, "needs a look")]
)
def test_a_live_heater_is_judged_by_how_its_coils_alloy(tmp_path, shadow_coils, speed, verdict):
    Site(tmp_path, "cgl", {"bundle: bundles/cgl": ""}, mode="shadow").roll(shadow_coils)
    site = Site(tmp_path, "cgl", {"bundle: bundles/cgl": "", "speed: 0.528": f"speed: {speed}"})
    site.roll(220)
    assert verdict in site.report()


@pytest.mark.parametrize(("kind", "shadow"), [("hsm", 0), ("cgl", 150)])
def test_the_twins_true_gain_lies_inside_the_stated_interval(kind, shadow):
    """The benchmark `gain` has the figure. This is too small to tell more than a gross fault."""
    trials = [stated_and_true(kind, shipped_line(kind), None, seed, shadow, 150) for seed in range(50, 53)]
    assert sum(stated.low <= true <= stated.high for stated, true, _ in trials) >= 2
    assert all(stated.high - stated.low < 1 for stated, _, _ in trials)


def test_a_switch_that_was_never_on_is_not_listed_as_ended(tmp_path):
    lab = Lab(tmp_path)
    lab.make("shadow", good=True)
    drift, shift = Fault.MODEL_DRIFT.key, Fault.SHIFT_UNCONFIRMED.key
    for name, on in [(drift, True), (drift, False), (shift, False), (drift, False)]:
        lab.journal.append(Switch(name, on, "agent"))
    listed = [(switch.name, switch.on) for _, _, switch in Review(lab.line, lab.journal).switches]
    assert listed == [(drift, True), (drift, False)]
