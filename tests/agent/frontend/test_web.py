"""The web server, as scripts and other sites meet it."""

import base64
import json
import re
import socket
import ssl
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime

import pytest
import yaml
from cryptography.hazmat.primitives.serialization import Encoding

from millside.core.faults import Fault
from millside.frontend.ports import MAX_CONNECTIONS
from millside.frontend.reports import AgentReports
from millside.frontend.users import Users
from millside.frontend.web.pages import Pages
from millside.journal.database import Journal
from millside.linefile import load_line
from millside.plc.opcua.pki import Pki
from millside.review.listing import Search
from tests.agent.frontend.browsing import fetch, scrape
from tests.agent.frontend.site import PASSWORD, start_panel
from tests.support import ROOT, free_port, wait_for
from tests.support.agent import Agent

ANNA = {"name": "anna", "password": PASSWORD, "reason": "a test"}
RULES = ROOT / "configs" / "prometheus" / "alerts.yml"


@pytest.mark.parametrize(
    ("action", "changes", "status", "complaint"),
    [
        ("on", {"password": "not this one"}, 403, "The name or the password is wrong."),
        ("on", {"name": "nobody"}, 403, "The name or the password is wrong."),
        ("on", {"name": "visitor"}, 403, "This user may not switch the fallback."),
        ("reset", {}, 403, "This user may not reset a latch or settle a shift."),
        ("on", {"reason": " \n"}, 400, "Give a reason."),
        ("on", {"reason": "x" * 501}, 400, "500 characters at most"),
        ("on", {"reason": "x" * 20_000}, 413, "size"),
    ],
)
def test_a_switch_needs_a_login_a_right_and_a_reason(site, action, changes, status, complaint):
    reply = fetch(f"{site.url}/fallback/{action}", ANNA | changes)
    assert reply.status == status and complaint in reply.text
    assert not site.switches()


@pytest.mark.parametrize("origin", ["http://elsewhere.example", "http://127.0.0.1:1", "null"])
def test_a_request_from_another_site_is_refused(site, origin):
    assert fetch(f"{site.url}/fallback/on", ANNA, {"Origin": origin}).status == 403
    assert not site.switches()


def test_it_answers_to_its_own_names_alone(site):
    hosts = {"localhost:80": 200, "[::1]:80": 200, socket.gethostname(): 200}
    hosts |= {"elsewhere.example": 421, "127.0.0.1.elsewhere.example": 421, "[": 421}
    assert {host: fetch(f"{site.url}/", headers={"Host": host}).status for host in hosts} == hosts


def test_guessing_is_stopped_without_locking_others_out(site):
    site.users.add("guessed", PASSWORD, ["fallback"])
    url, form = f"{site.url}/fallback/on", ANNA | {"name": "guessed"}
    guesses = [fetch(url, form | {"password": f"guess {k}"}, source="127.0.0.2").status for k in range(6)]
    assert guesses == [403] * 5 + [429]
    assert fetch(url, form, source="127.0.0.2").status == 429
    assert fetch(url, form).status == 200


def test_odd_requests_get_plain_answers(site):
    paths = {"/coils/99999999": 404, "/coils/0": 404, f"/coils/{'9' * 30}": 404, "/coils?before=x": 400}
    paths |= {
        f"/coils?before={'9' * 30}": 400,
        "/coils?id=%27%20OR%201%00%ff": 200,
        "/coils?only=x": 400,
        "/coils?at=noon": 400,
        "/coils?at=0001-01-01T00:00": 400,
        "/coils?at=2027-01-01T06:00&before=0": 200,
        "/results?by=Speed%00": 400,
        "/results?since=noon": 400,
        "/results?until=1990-01-01": 200,
        "/static/%2e%2e/server.py": 404,
    }
    assert {path: fetch(site.url + path).status for path in paths} == paths
    assert all('href="/coils"' in fetch(site.url + path).text for path in paths)  # each has a way back
    with socket.create_connection(("127.0.0.1", site.web_port)) as peer:
        peer.sendall(b"GET / HTTP/1.1\r\nno colon\r\n\r\n")
        assert b" 400 " in peer.recv(100)


def test_a_client_that_leaks_connections_loses_its_own_and_keeps_nobody_out(site):
    with ExitStack() as stack:
        patient, *leaked = (
            stack.enter_context(socket.create_connection(("127.0.0.1", site.web_port), 30, (source, 0)))
            for source in ["127.0.0.1"] + ["127.0.0.2"] * (MAX_CONNECTIONS + 9)
        )
        assert [peer.recv(1) for peer in leaked[:10]] == [b""] * 10
        patient.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert b" 200 " in patient.recv(100) and fetch(f"{site.url}/").status == 200


def test_older_coils_follow_page_by_page_with_none_missed(site):
    for k in range(55):
        site.plc.ask(f"P{k}")
    with Journal(site.agent.state_dir) as journal:  # as if the clock had been set back on the way
        journal.db.execute("UPDATE records SET time = time + 3600 WHERE coil_id IN ('P0', 'P1')")
        journal.db.commit()
    listed, path = [], "/coils"
    while path:
        page = fetch(site.url + path).text
        listed += re.findall(r'/coils/\d+[^"]*">P(\d+)<', page)
        path = "".join(re.findall(r'href="([^"]+)">Older', page)[:1]).replace("&amp;", "&")
    assert listed == [str(k) for k in reversed(range(55))]
    assert re.findall(r'/coils/\d+[^"]*">(\w+)<', fetch(f"{site.url}/coils?id=+p7").text) == ["P7"]


def test_a_jump_to_a_time_begins_with_the_last_coil_of_that_minute(tmp_path, site):
    times = {"J1": "2020-03-01T23:58:59", "J2": "2020-03-01T23:59:59", "J3": "2020-03-02T00:00:00"}
    site.plc.ask("pattern")
    line = load_line(site.agent.path)
    with Journal(line.state_dir) as journal:
        (entry,) = journal.entries(coil_id="pattern")
    with Journal(tmp_path, create=True) as journal:
        for coil_id, moment in times.items():
            asked = datetime.fromisoformat(moment).timestamp()
            journal.append(
                replace(entry.decision, request=replace(entry.decision.request, coil_id=coil_id, time=asked))
            )
    pages = Pages(AgentReports(line.model_copy(update={"state_dir": tmp_path}), ""), line.web)
    page = pages.coils(Search(at="2020-03-01T23:59"))
    assert re.findall(r'/coils/\d+[^"]*">(\w+)<', page) == ["J2", "J1"]
    assert "Coils up to 2020-03-01 23:59" in page and "Newer coils" in page
    assert 'value="2020-03-01T23:59"' in fetch(f"{site.url}/coils?at=2020-03-01T23:59").text
    assert re.search(r'href="/coils/\d+\?at=2020-03-01T23%3A59&amp;before=', page)  # for the way back
    assert "It matches outside" in pages.coils(Search("J3", at="2020-03-01T23:59"))
    assert "It matches outside" in pages.coils(Search("J3", "refused"))
    assert "has no record" in pages.coils(Search("J4", "refused"))


def test_a_coil_from_another_line_file_is_not_explained_by_todays(site):
    site.plc.ask("earlier")
    line = load_line(site.agent.path)
    with Journal(line.state_dir) as journal:
        (entry,) = journal.entries(coil_id="earlier")
    assert "has changed since" not in fetch(f"{site.url}/coils/{entry.id}").text
    assert "has changed since" in Pages(AgentReports(line, "another"), line.web).coil(entry.id, Search())


def test_metrics_count_coils_and_show_alarms(site):
    site.plc.ask("before")
    wait_for(lambda: "before" in fetch(f"{site.url}/").text)
    before = scrape(site.url)
    site.plc.ask(Speed=999)
    now = wait_for(
        lambda: (found := scrape(site.url))["millside_alarm", "out_of_specification", "input_range"] and found
    )
    for key in [("millside_coils_total", "none"), ("millside_latency_seconds_count",)]:
        assert now[key] == before[key] + 1
    assert now["millside_health", "out_of_specification"] == now["millside_link_up", "plc"] == 1
    assert ("millside_setpoint", "°C") in before and ("millside_setpoint", "°C") not in now
    site.plc.ask()

    names = {name for name, *_ in now}
    assert all(name.startswith("millside_") for name in names)
    rules = " ".join(rule["expr"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"])
    assert set(re.findall(r"millside_\w+", rules)) <= names


def test_health_and_metrics_tell_of_a_silent_agent(site):
    assert fetch(f"{site.url}/health").status == 200
    with site.frozen():
        reply = wait_for(lambda: (reply := fetch(f"{site.url}/health")).status == 503 and reply)
        assert json.loads(reply.text)["online"] is False
        found = scrape(site.url)
        assert found["millside_up",] == 0 and ("millside_health", "good") not in found


async def test_the_page_is_drawn_before_the_first_report_and_with_no_journal(tmp_path):
    line = load_line(Agent(tmp_path, 4840).configure(web={}).path)
    _, page = await Pages(AgentReports(line), line.web).overview()
    assert "Millside has not reported" in page and "there is no journal" in page


def test_with_tls_and_login_nothing_shows_before_the_login(agent):
    pki, port = Pki(load_line(agent.path)), free_port()
    (agent.folder / "web.pem").write_bytes(pki.own().x509.public_bytes(Encoding.PEM))
    users = Users(agent.state_dir)
    users.add("anna", PASSWORD)
    web = {"port": port, "cert_file": "web.pem", "key_file": str(pki.key_path), "login": True}
    start_panel(agent, linked=False, web=web)
    tls = ssl.create_default_context(cafile=agent.folder / "web.pem")
    tls.check_hostname = False

    def status(path, **headers):
        return fetch(f"https://127.0.0.1:{port}{path}", headers=headers, tls=tls).status

    closed = {
        "/": 303,
        "/coils": 303,
        "/coils/1": 303,
        "/static/../coils": 303,
        "/metrics": 401,
        "/health": 401,
    }
    assert {path: status(path) for path in closed} == closed
    assert status("/login") == status("/static/page.css") == 200
    for password, expected in ((PASSWORD, 200), ("not this one", 403), (PASSWORD, 200)):
        basic = base64.b64encode(f"anna:{password}".encode()).decode()
        assert status("/metrics", Authorization=f"Basic {basic}") == expected
    (job,) = yaml.safe_load(RULES.with_name("prometheus.yml").read_text())["scrape_configs"]
    for target in job["static_configs"][0]["targets"]:
        assert status("/metrics", Authorization=f"Basic {basic}", Host=target) == 200

    cookie = fetch(f"https://127.0.0.1:{port}/login", ANNA, tls=tls).headers["Set-Cookie"]
    assert all(flag in cookie for flag in ("Secure", "HttpOnly", "SameSite=Strict"))
    cookie = cookie.split(";")[0]
    assert status("/", Cookie=cookie) == 200
    assert status("/", Cookie=re.sub(r"/[\d.]+/", "/9999999999/", cookie)) == 303

    link = "/coils?id=%C3%A4+1&only=refused"
    login = fetch(f"https://127.0.0.1:{port}{link}", tls=tls).headers["Location"]
    reply = fetch(f"https://127.0.0.1:{port}{login}", ANNA, tls=tls)
    assert reply.headers["Location"] == link
    elsewhere = fetch(f"https://127.0.0.1:{port}/login?next=//elsewhere.example", ANNA, tls=tls)
    assert elsewhere.headers["Location"] == "/"

    ended = reply.headers["Set-Cookie"].split(";")[0]
    assert fetch(f"https://127.0.0.1:{port}/logout", ANNA, {"Cookie": ended}, tls=tls).status == 303
    assert (status("/", Cookie=ended), status("/", Cookie=cookie)) == (303, 200)
    agent.stop()
    agent.log.clear()
    start_panel(agent, linked=False, web=web)
    assert (status("/", Cookie=ended), status("/", Cookie=cookie)) == (303, 200)
    users.remove("anna")
    assert status("/", Cookie=cookie) == 303
    assert PASSWORD not in "".join(agent.log)


def test_a_port_in_use_gives_a_clear_line_and_an_alarm_until_it_is_free(agent):
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        port = squatter.getsockname()[1]
        agent.start(linked=False, web={"port": port})
        agent.alarm(Fault.PANEL_DOWN)
        wait_for(lambda: f":{port} (web.host, web.port): Address already in use" in "".join(agent.log))
    wait_for(lambda: "The web page is at" in "".join(agent.log), 60)
    reply = wait_for(lambda: "plc_down" in (reply := fetch(f"http://127.0.0.1:{port}/health")).text and reply)
    assert reply.status == 503
    assert "no user has been added" in fetch(f"http://127.0.0.1:{port}/fallback/on", ANNA).text.lower()
    (panel,) = agent.children("millside.frontend")
    assert not [part.path for part in panel.memory_maps() if re.search("cryptography|_upb", part.path)]
