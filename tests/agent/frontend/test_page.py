"""The page in Chromium, on a 1024 x 768 touch panel."""
# ruff: noqa: RUF001

import signal

import pytest
from playwright.sync_api import expect

from millside.core.authority import Shift
from millside.core.faults import Fault
from millside.core.records import Switch
from millside.journal.database import Journal
from millside.journal.intake import UNREADABLE, FeedBatch, LeftOut
from tests.agent.frontend.browsing import fetch
from tests.agent.frontend.site import PASSWORD

MARKUP = "<img src=x onerror=alert(1)>\"'"
COLOURS = """() => [...document.querySelectorAll("body *")]
    .filter((e) => e.checkVisibility()).map((e) => getComputedStyle(e))
    .flatMap((s) => [s.color, s.backgroundColor, s.fill, s.stroke]).map((css) => css.match(/\\d+/g) ?? [0])
    .filter((rgb) => Math.max(...rgb.slice(0, 3)) - Math.min(...rgb.slice(0, 3)) > 20).length"""


@pytest.fixture
def page(browser, site):
    page, strays = browser.new_page(viewport={"width": 1024, "height": 768}, has_touch=True), []
    page.on("request", lambda request: request.url.startswith(site.url) or strays.append(request.url))
    page.on("pageerror", lambda error: strays.append(error))
    page.on("console", lambda note: "Content Security" in note.text and strays.append(note.text))
    page.goto(site.url)
    yield page
    page.close()
    assert not strays


def confirm(page, name, password=PASSWORD):
    page.get_by_label("Your name").fill(name)
    page.get_by_label("Password").fill(password)
    page.tap("#confirm")


def confirmed(page, outcome):
    expect(page.locator("#outcome")).to_contain_text(outcome)
    page.tap("#close")


def test_a_panel_that_is_left_on_a_still_page_goes_back_to_the_live_one(site, page):
    page.clock.install()
    page.goto(f"{site.url}/coils")
    page.clock.fast_forward("05:01")
    expect(page.get_by_role("switch")).to_be_visible()


def test_it_follows_the_coils_in_grey_and_explains_each(site, page):
    for k in range(60):  # as many as the chart holds, so that no earlier test's alarm colours it
        site.plc.ask(f"G{k}", Speed=70 + k / 2)
    site.plc.report("G59", 541)
    expect(page.locator("#answer")).to_contain_text("G59")
    expect(page.locator("#answer .single")).to_have_text("543.1 °C")
    expect(page.locator("#verdict h1")).to_have_text("Working")
    expect(page.locator("#chart circle.measured")).to_have_count(1)
    expect(page.locator("#recent tbody tr").first).to_contain_text("543.1")
    for part in ("#verdict", "#answer", "#switch", "#facts", "#chart", "#recent"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 1024
    assert page.evaluate(COLOURS) == 0

    page.get_by_role("link", name="Why?").tap()
    expect(page.locator("main")).to_contain_text("coil G59 got 543.1 °C from the formula")


def test_an_alarm_shows_in_colour_with_what_to_do(site, page):
    site.plc.ask(Speed=999)
    expect(page.locator("#verdict h1")).to_have_text("No setpoint for the last coil")
    expect(page.locator("#alarms")).to_contain_text(Fault.INPUT_RANGE.action)
    expect(page.locator("#answer .single")).to_have_text("No setpoint")
    assert page.evaluate(COLOURS) > 0
    site.plc.ask()
    expect(page.locator("#alarms")).to_be_hidden()


def test_the_switch_asks_for_a_login_and_a_reason_and_text_stays_text(site, page):
    switch = page.get_by_role("switch")
    switch.tap()
    page.get_by_label("Reason").fill(MARKUP)
    confirm(page, "anna", "not this one")
    expect(page.locator("#complaint")).to_contain_text("Nothing was switched")
    confirm(page, "Anna ")
    confirmed(page, "The fallback is ON, by anna")
    expect(switch).to_be_checked()
    assert (site.switches()["fallback.web"].who, site.switches()["fallback.web"].why) == ("anna", MARKUP)

    site.plc.ask(MARKUP)
    expect(page.locator("#verdict h1")).to_have_text("Running on the formula")
    for part in ("#alarms", "#answer", "#recent"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0

    site.switch("fallback.cli", True)
    expect(page.locator("#alarms")).to_contain_text("command line")
    switch.tap()
    expect(page.get_by_label("Password")).to_be_empty()
    page.get_by_role("button", name="The cause is fixed").tap()
    confirm(page, "anna")
    confirmed(page, "The fallback is ON, by test from the command line")
    expect(switch).to_contain_text("Held on from the command line")
    assert list(site.switches()) == ["fallback.cli"]

    page.get_by_role("link", name="Why?").tap()
    expect(page.locator("main")).to_contain_text(f"coil {MARKUP} got")
    assert page.locator("img").count() == 0


def test_two_people_who_switch_on_are_both_shown_and_the_dialog_waits_for_a_slow_typist(site, page):
    page.clock.install()
    page.goto(site.url)
    switch = page.get_by_role("switch")
    switch.tap()
    form = {"name": "engineer", "password": PASSWORD, "reason": "gauge work"}
    assert fetch(f"{site.url}/fallback/on", form).status == 200
    for word in ("looks ", "wrong"):
        page.clock.fast_forward("01:30")
        page.get_by_label("Reason").press_sequentially(word)
    confirm(page, "anna")
    both = "engineer from the web page: gauge work; anna from the web page: looks wrong"
    confirmed(page, both)
    expect(page.locator("#alarms")).to_contain_text(both)
    assert both in site.agent.cli("status").stdout

    switch.tap()
    expect(page.locator("#effect")).to_contain_text(f"This ends: {both}")
    page.clock.fast_forward("02:01")
    expect(page.locator("dialog")).to_be_hidden()


def test_a_second_person_adds_a_request_and_a_dialog_ends_only_those_that_it_named(site, page):
    site.switch("fallback.web", True, "first")
    page.get_by_role("button", name="Add a request").tap()
    page.get_by_label("Reason").fill("second")
    confirm(page, "anna")
    confirmed(page, "test from the web page: first; anna from the web page: second")
    expect(page.locator("#alarms")).to_contain_text("second")
    page.get_by_role("switch").tap()
    assert (
        fetch(f"{site.url}/fallback/on", {"name": "engineer", "password": PASSWORD, "reason": "third"}).status
        == 200
    )
    page.get_by_label("Reason").fill("mended")
    confirm(page, "anna")
    confirmed(
        page, "anna from the web page: second. The fallback is ON, by engineer from the web page: third."
    )


def test_a_phone_shows_source_and_result_and_the_results_tab_groups_by_an_input(site, page):
    page.set_viewport_size({"width": 390, "height": 844})
    site.plc.ask("G0000001", Speed=71)
    page.get_by_role("link", name="Coils").tap()
    for heading in ("Source", "Result"):
        expect(page.get_by_role("columnheader", name=heading)).to_be_in_viewport(ratio=1)
    page.get_by_role("link", name="Results").tap()
    page.get_by_label("Group by").select_option("speed")
    page.get_by_role("button", name="Group").tap()
    expect(page.get_by_role("heading", name="by speed")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    figures = page.locator("tr:has(.words) td:is(:nth-child(3), :nth-child(4))")
    figures.evaluate_all("all => all.forEach(cell => cell.textContent = '+0.000036')")  # as on a fine scale
    fit = "all => all.every(box => box.scrollWidth <= box.clientWidth)"
    assert figures.count() and page.locator(".scroll, tr:has(.words) td").evaluate_all(fit)


def test_what_was_left_out_takes_one_line_of_the_overview_however_much_it_is(site, page):
    site.plc.ask()
    with Journal(site.agent.state_dir) as journal:
        for number in range(12):
            note = LeftOut.now(UNREADABLE, f"coil {number}: " + "no number " * 9)
            journal.take(FeedBatch(f"lab-{number}.csv", left_out=[note]))
        journal.db.execute("UPDATE left_out SET due = 0")  # the files have been good since
    expect(page.locator("#chart")).to_contain_text("Left out this week: 12")
    expect(page.locator("#chart")).to_be_in_viewport(ratio=1)
    page.get_by_role("link", name="Left out").tap()
    expect(page.locator("#left-out + ul li")).to_have_count(12)


def test_each_latch_is_named_with_its_cause_and_reset_by_itself(site, page):
    site.switch("fallback_latched", True, "3 model faults in a row")
    site.switch("model_drift", True, "a bias of 6 K")
    expect(page.locator(".latch")).to_contain_text(["3 model faults in a row", "a bias of 6 K"])
    page.get_by_role("switch").tap()
    expect(page.locator("#effect")).to_contain_text("Nothing changes now")
    page.tap("#cancel")

    page.get_by_role("button", name="Reset latch 3").tap()
    expect(page.locator("#effect")).to_contain_text(f"The model is still not used. {Fault.MODEL_DRIFT.text}")
    page.get_by_label("Reason").fill("new bundle")
    confirm(page, "engineer")
    confirmed(page, "Latch 3 is reset")
    expect(page.locator(".latch")).to_contain_text(["a bias of 6 K"])
    assert list(site.switches()) == ["model_drift"]


def test_a_coil_is_found_by_a_part_of_its_id_and_the_way_back_leads_to_the_same_place(site, page):
    for coil in ("Рулон-7", "ÇELİK 7", "Ｗ７０"):
        site.plc.ask(coil)
    page.goto(f"{site.url}/coils")
    for part, coil in (("рулон", "Рулон-7"), ("çelik", "ÇELİK 7"), ("w70", "Ｗ７０")):
        page.get_by_label("Part of the coil id").fill(part)
        page.get_by_role("button", name="Find").tap()
        expect(page.locator("td.coil")).to_have_text([coil])
    page.get_by_role("link", name="Ｗ７０").tap()
    site.plc.ask("W701")
    page.get_by_role("link", name="Back to the list").tap()
    expect(page.locator("td.coil")).to_have_text(["Ｗ７０"])
    page.get_by_role("link", name="Newer coils").tap()
    expect(page.locator("td.coil")).to_have_text(["W701", "Ｗ７０"])


def test_on_a_phone_an_update_leaves_the_table_where_it_was_scrolled_to(site, page):
    page.set_viewport_size({"width": 390, "height": 844})
    site.plc.ask("first")
    expect(page.locator("#recent")).to_contain_text("first")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.set_viewport_size({"width": 260, "height": 844})  # as with a large font
    page.locator("#recent .scroll").evaluate("box => box.scrollTo(20, 0)")
    site.plc.ask("second")
    expect(page.locator("#recent")).to_contain_text("second")
    assert page.locator("#recent .scroll").evaluate("box => box.scrollLeft") == 20


def test_it_is_loud_when_the_agent_or_its_own_server_stops_answering(site, page):
    (panel,) = site.agent.children("millside.frontend")
    with site.frozen():
        expect(page.locator("#silent")).to_contain_text("No live data")
        expect(page.locator("#verdict")).to_be_hidden()
    panel.send_signal(signal.SIGSTOP)
    try:
        assert site.plc.ask().applied  # a stalled page costs the line nothing
        expect(page.locator("#lost")).to_be_in_viewport()
    finally:
        panel.send_signal(signal.SIGCONT)
    expect(page.locator("#verdict")).to_be_visible()
    expect(page.locator("#lost")).to_be_hidden()


@pytest.mark.parametrize(
    ("button", "word"), [("The gauge is right", "accepted"), ("The gauge was wrong", "reset")]
)
def test_a_shift_is_settled_from_the_page_by_someone_with_the_right(site, page, button, word):
    with Journal(site.agent.state_dir) as journal:
        shift = Shift(first=journal.last_id() + 1, amount=6).model_dump_json()
        journal.append(
            Switch("shift_unconfirmed", True, "agent", "the results ask for setpoints 6 K higher", shift)
        )
    expect(page.locator("#verdict")).to_contain_text("Giving no setpoints")
    page.get_by_role("button", name=button).tap()
    page.get_by_label("Reason").fill("a sample was taken")
    confirm(page, "anna")
    expect(page.locator("#complaint")).to_contain_text("may not reset")
    confirm(page, "engineer")
    expect(page.locator("#outcome")).to_contain_text(
        "baseline moves by 6" if word == "accepted" else "not believed"
    )
    expect(page.locator(".latch")).to_have_count(0)
    with Journal(site.agent.state_dir) as journal:
        said = journal.switches()[f"correction.{word}"]
    assert (said.who, said.why) == ("engineer", "a sample was taken")
