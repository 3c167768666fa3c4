import asyncio
import json
import stat

import pytest
from click.testing import CliRunner

from millside.cli import millside
from millside.errors import MillsideError
from millside.frontend import controls
from millside.frontend.users import User, Users
from millside.linefile import load_line
from tests.support.agent import Agent


@pytest.fixture
def line_file(tmp_path):
    return Agent(tmp_path, 4840)


@pytest.fixture
def user(line_file):
    def run(*arguments, typed=None):
        return CliRunner().invoke(millside, ["user", *arguments, "--config", line_file.path], typed)

    return run


def test_users_are_added_listed_and_removed_and_no_password_is_kept(user, line_file):
    added = user("add", "Jörg", "--right", "fallback", typed="long enough\nlong enough\n")
    assert added.stdout.endswith("jörg may switch the fallback.\n")
    assert user("add", "prometheus", "--password-stdin", typed="\ufeffsécret word\r\n").exit_code == 0
    assert json.loads(user("list", "--json").stdout) == [
        {"name": "jörg", "rights": ["fallback"]},
        {"name": "prometheus", "rights": []},
    ]
    users = Users(line_file.state_dir)
    assert users.read()["prometheus"].has_password("se\u0301cret word")
    assert "long enough" not in users.path.read_text() and stat.S_IMODE(users.path.stat().st_mode) == 0o600
    assert user("remove", "JÖRG").exit_code == 0
    assert list(users.read()) == ["prometheus"]


def test_mistakes_are_named_and_change_nothing(user, line_file):
    user("add", "anna", "--password-stdin", typed="long enough")
    before = Users(line_file.state_dir).path.read_bytes()
    for arguments, typed, complaint in [
        (["add", "anna", "--password-stdin"], "another one", "exists already"),
        (["add", "bob", "--password-stdin"], "", "8 to 128 characters"),
        (["add", "bob", "--password-stdin"], "sécret word".encode("utf-16"), "UTF-8"),
        (["add", "a b/c", "--password-stdin"], "long enough", "must be a short name"),
        (["remove", "bob"], None, "there is no user 'bob'"),
    ]:
        done = user(*arguments, typed=typed)
        assert done.exit_code == 1 and complaint in done.stderr
    assert Users(line_file.state_dir).path.read_bytes() == before


@pytest.mark.parametrize(("text", "complaint"), [('{"format": 2}', "later Millside"), ("{", "damaged")])
def test_a_file_that_cannot_be_understood_is_left_alone(user, line_file, text, complaint):
    Users(line_file.state_dir).path.parent.mkdir(parents=True)
    Users(line_file.state_dir).path.write_text(text)
    assert complaint in user("add", "anna", "--password-stdin", typed="long enough").stderr
    assert Users(line_file.state_dir).path.read_text() == text


@pytest.mark.parametrize(
    ("name", "address", "allowed"), [("anna", "a", 5), ("anna", "a{}", 20), ("name{}", "a", 20)]
)
async def test_guesses_sent_all_at_once_are_limited_for_a_minute(
    line_file, monkeypatch, name, address, allowed
):
    monkeypatch.setattr(User, "has_password", lambda *_: False)  # the real hash is slow on purpose
    gate = controls.Controls(load_line(line_file.path))
    guesses = [gate.log_in(name.format(k), "guess", address.format(k)) for k in range(40)]
    refusals = await asyncio.gather(*guesses, return_exceptions=True)
    assert [type(refusal) for refusal in refusals].count(controls.Denied) == allowed
    monkeypatch.setattr(controls, "WINDOW_S", 0)
    with pytest.raises(controls.Denied, match="wrong"):
        await gate.log_in(name.format(0), "guess", address.format(0))


def test_the_line_file_must_protect_what_listens_off_loopback(line_file):
    everywhere = {"host": "0.0.0.0"}
    line_file.configure(web=everywhere | {"login": False}, opcua=everywhere | {"security": "none"})
    with pytest.raises(MillsideError) as refusal:
        load_line(line_file.path)
    for place in (
        "web.cert_file: missing",
        "web.key_file: missing",
        "web.login: must",
        "opcua.security: must",
    ):
        assert place in str(refusal.value)

    line_file.configure(web={"login": None, "cert_file": "c", "key_file": "k"}, opcua={"security": None})
    line = load_line(line_file.path)
    assert line.web.needs_login and line.opcua.encrypted and not line.opcua.fallback
