"""The page in Chromium, on a 1024 x 768 touch panel."""

import shutil
import signal

import pytest
from playwright.sync_api import expect, sync_playwright

from millside.core.faults import Fault
from tests.agent.frontend.site import PASSWORD

MARKUP = "<img src=x onerror=alert(1)>\"'"
COLOURS = """() => [...document.querySelectorAll("body *")]
    .filter((e) => e.checkVisibility()).map((e) => getComputedStyle(e))
    .flatMap((s) => [s.color, s.backgroundColor, s.fill, s.stroke]).map((css) => css.match(/\\d+/g) ?? [0])
    .filter((rgb) => Math.max(...rgb.slice(0, 3)) - Math.min(...rgb.slice(0, 3)) > 20).length"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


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
    expect(page.locator("#recent tbody tr").first).to_contain_text("541")
    for part in ("#verdict", "#answer", "#switch", "#facts"):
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
    expect(switch).to_contain_text("Held on from the command line")
    assert list(site.switches()) == ["fallback.cli"]

    page.get_by_role("link", name="Why?").tap()
    expect(page.locator("main")).to_contain_text(f"coil {MARKUP} got")
    assert page.locator("img").count() == 0


def test_a_latch_can_be_reset(site, page):
    site.switch("fallback_latched", True, "3 model faults in a row")
    page.get_by_role("button", name="Reset the latch").tap()
    page.get_by_label("Reason").fill("new bundle")
    confirm(page, "engineer")
    expect(page.get_by_role("button", name="Reset the latch")).to_be_hidden()
    assert not site.switches()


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
