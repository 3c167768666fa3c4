"""One account of each coil and of the line: the pages in Chromium, `status`, `explain`, MQTT and `report`."""

import json
import shutil

from playwright.sync_api import expect

from millside.core.account import Fate, gap_text
from millside.core.faults import Fault
from millside.frontend.users import Users
from millside.system import clock
from tests.agent.frontend.browsing import fetch
from tests.agent.frontend.site import PASSWORD, start_panel
from tests.support import free_port, wait_for


class Views:
    def __init__(self, agent, page, heard):
        self.agent, self.page, self.heard = agent, page, heard
        self.url = f"http://127.0.0.1:{agent.settings['web']['port']}"

    def agree_on_the_line(self, headline):
        self.page.goto(self.url)
        expect(self.page.locator("#verdict h1")).to_have_text(headline)
        assert headline in self.agent.cli("status").stdout
        wait_for(lambda: self.heard.on("t/status")[-1].get("headline") == headline)

    def agree_on_the_last_coil(self, coil, fate):
        page = self.page
        page.goto(self.url)
        expect(page.locator("#answer")).to_contain_text(coil)
        expect(page.locator("#answer")).to_contain_text(fate.sentence)
        expect(page.locator("#recent tr", has_text=coil)).to_contain_text(fate.label)
        page.goto(f"{self.url}/coils")
        expect(page.locator("tr", has_text=coil)).to_contain_text(fate.label)
        page.get_by_role("link", name=coil).tap()
        expect(page.locator("#answer .fate")).to_have_text(fate.sentence)
        expect(page.locator("#answer .fate")).to_be_in_viewport()
        expect(page.locator("main")).not_to_contain_text(f"coil {coil} got")
        assert fate.sentence in self.agent.cli("status").stdout
        assert self.agent.cli("explain", coil).stdout.splitlines()[1].strip() == fate.sentence

        def on_mqtt():
            told = self.heard.on("t/setpoint") + self.heard.on("t/history") + self.heard.on("t/fate")
            return [message["fate"] for message in told if message["coil_id"] == coil][-1:]

        wait_for(lambda: on_mqtt() == [fate])


def test_all_views_agree_on_a_refusal_a_cut_link_and_an_outage(agent, plc, broker, browser):
    heard = broker.start().listen()
    plc.start()
    start_panel(agent, web={"port": free_port()}, mqtt={"url": broker.url, "topic": "t"})
    page = browser.new_page(viewport={"width": 1024, "height": 768}, has_touch=True)
    views = Views(agent, page, heard)
    assert plc.ask("taken").applied

    plc.call("fault", refuseAnswers=True)
    for number in range(1, 6):
        assert plc.ask(f"R{number}").applied is None
        agent.wait(lambda status: status["last"]["fate"] == "refused")
    views.agree_on_the_line("The PLC refuses the setpoints")
    views.agree_on_the_last_coil("R5", Fate.REFUSED)
    plc.call("fault", refuseAnswers=False)
    assert plc.ask("again").applied
    agent.cleared(Fault.PLC_REJECTED)

    plc.call("fault", cutOnWrite="RspSeq", loseWrite=False)  # only the reply is lost, as the PLC then shows
    assert plc.ask("landed").applied
    agent.wait(lambda status: (status["last"]["coil_id"], status["last"]["fate"]) == ("landed", "applied"))
    views.agree_on_the_line("Working")

    plc.call("fault", cutOnWrite="Setpoint", loseWrite=True)
    assert not plc.ask("cut", wait_s=1).answered
    agent.wait(lambda status: status["last"]["coil_id"] == "cut" and status["links"]["plc"])
    views.agree_on_the_line("The last answer never reached the PLC")
    views.agree_on_the_last_coil("cut", Fate.UNDELIVERED)

    agent.stop()
    for number in range(10):
        plc.ask(f"M{number}", wait_s=0.01)
    agent.log.clear()
    start_panel(agent, web={})
    assert plc.ask("back").applied
    missed = gap_text(10)
    for path in ("/", "/coils", "/coils?id=M4"):
        page.goto(views.url + path)
        expect(page.locator("main")).to_contain_text(missed)
    assert missed in agent.cli("status").stdout
    assert missed in agent.cli("explain", "M4", check=False).stderr
    wait_for(lambda: heard.on("t/status")[-1].get("missed") == 10)

    agent.cli("report", "--out", agent.folder / "report.html")
    page.goto(f"file://{agent.folder}/report.html")
    for words, coils in ((Fate.REFUSED.sentence, "5"), (Fate.UNDELIVERED.sentence, "1"), ("cut off", "10")):
        expect(page.locator("tr", has_text=words).locator("td").last).to_have_text(coils)

    page.goto(views.url)
    agent.stop(kill=True)
    expect(page.locator("#lost")).to_contain_text("sudo systemctl restart millside@cgl2")
    expect(page.locator("#lost")).to_be_in_viewport()
    page.close()


def test_a_restart_changes_neither_the_headline_nor_since_when_each_alarm_stands(agent, plc):
    def account():
        status = agent.status()
        since = {alarm["reason"]: clock.seconds(alarm["since"]) for alarm in status["alarms"]}
        return status["headline"], status["last"], since

    plc.start()
    agent.start()
    agent.cli("fallback", "on")
    plc.ask(Speed=999)
    plc.ask("second", Speed=999)
    agent.wait(lambda status: status["last"]["coil_id"] == "second")
    before = account()
    assert before[0] == "No setpoint for the last coil" and before[2].keys() == {"fallback_on", "input_range"}
    agent.stop()
    agent.start()
    headline, last, since = account()
    assert (headline, last) == before[:2] and since["input_range"] == before[2]["input_range"]
    assert since["fallback_on"] <= before[2]["fallback_on"]  # the agent noticed it a moment after its record


def test_refusals_end_with_shadow_mode_and_a_latch_whose_cause_stands_says_so(agent, plc, bundle):
    plc.start()
    agent.start()
    plc.call("fault", refuseAnswers=True)
    for _ in range(5):
        plc.ask()
    agent.wait(lambda status: status["headline"] == "The PLC refuses the setpoints")
    agent.stop()
    assert agent.start(mode="shadow").status()["headline"] == "Working"
    agent.stop()

    reversed_slope = shutil.copytree(bundle, agent.folder / "reversed") / "manifest.json"
    manifest = json.loads(reversed_slope.read_text())
    manifest["card"]["quality_slope"] = -0.1
    reversed_slope.write_text(json.dumps(manifest))
    Users(agent.state_dir).add("anna", PASSWORD, ["reset"])
    port, quality = free_port(), {"target": 10, "good": [8.5, 11.5], "slope": 0.13}
    start_panel(agent, mode="live", bundle="reversed", setpoint={"quality": quality}, web={"port": port})
    agent.wait(lambda status: status["fallback"]["latches"] == [Fault.SETPOINTS_HARM.key])
    form = {"name": "anna", "password": PASSWORD, "reason": "a try", "latch": Fault.SETPOINTS_HARM.key}
    said = fetch(f"http://127.0.0.1:{port}/fallback/reset", form).text
    assert "Latch 39 closed again" in said and "the history shows -0.1" in said and "own presets" in said
    assert "Latch 39 closed again" in agent.cli("fallback", "reset").stdout
