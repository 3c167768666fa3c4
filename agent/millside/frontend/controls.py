"""Logging in, and working the switches: the same rules for the web page and the OPC UA server."""

import asyncio
import hmac
import logging
import secrets
import time
from collections import Counter, deque

from millside.core.line import Line
from millside.core.state import fallback_switch
from millside.errors import MillsideError
from millside.frontend.users import RIGHTS, User, Users
from millside.journal.shifts import settle_shift
from millside.journal.state_folder import Whereabouts, agent_name
from millside.journal.switches import ALL_LATCHES, Switched, set_switches
from millside.text import bare_name

log = logging.getLogger(__name__)

WINDOW_S = 60
# Failures allowed in that window. The tightest limit is on one name from one address, so that a stranger, or
# a SCADA with an old password, does not lock maintenance out.
MAX_FAILURES = {"pair": 5, "name": 20, "address": 20}
NOBODY = User(name="", rights=(), salt="", scrypt="")


class Denied(MillsideError):
    pass


class TooManyFailures(Denied):
    pass


class Controls:
    def __init__(self, line: Line) -> None:
        self.line = line
        self.users = Users(line.state_dir)
        self._where = Whereabouts(line.state_dir, (agent_name(line),))
        self._failures: deque[tuple[float, dict[str, str]]] = deque()
        self._hashing = asyncio.Lock()  # one at a time: it bounds memory, and guesses cannot outrun the count
        self._switching = asyncio.Lock()
        self._key = secrets.token_bytes(32)
        self._proven: dict[str, bytes] = {}  # spares Prometheus the slow hash at every scrape

    async def log_in(self, name: str, password: str, address: str) -> User:
        typed = name[:256]
        name = bare_name(typed)  # every spelling counts towards the same limit
        keys = {"pair": f"{address} {name}", "name": name, "address": address}
        self._check_rate(keys)
        user = self.users.find(typed) or NOBODY  # an unknown name takes as long as a known one
        proof = hmac.digest(self._key, f"{user.scrypt} {password}".encode(errors="replace"), "sha256")
        async with self._hashing:
            self._check_rate(keys)
            self._failures.append((time.monotonic(), keys))  # beforehand, so that hanging up is no way round
            known = hmac.compare_digest(self._proven.get(name, b""), proof)
            if known or await asyncio.to_thread(user.has_password, password):
                self._failures.pop()
                self._proven[name] = proof
                return user
        # What was typed as an unknown name may well be a password.
        log.warning("Failed login from %s as %s", address, user.name or "an unknown user")
        raise Denied("the name or the password is wrong")

    def _check_rate(self, keys: dict[str, str]) -> None:
        while self._failures and self._failures[0][0] < time.monotonic() - WINDOW_S:
            self._failures.popleft()
        counts = Counter(kind for _, failed in self._failures for kind in keys if failed[kind] == keys[kind])
        if any(counts[kind] >= limit for kind, limit in MAX_FAILURES.items()):
            raise TooManyFailures("too many failed logins; wait a minute, then try again")

    async def switch(self, user: User | None, channel: str, on: bool, why: str, *only: str) -> Switched:
        """With `only`, switching off ends just those requests."""
        who, names = self._entitled(user, "fallback"), [fallback_switch(channel)]
        async with self._switching:
            return await asyncio.to_thread(set_switches, self._where, names, on, who, why, () if on else only)

    async def reset(self, user: User | None, why: str, latch: str = "") -> Switched:
        """Opens the named latch, or else all."""
        who, names = self._entitled(user, "reset"), [latch] if latch else ALL_LATCHES
        if latch and latch not in ALL_LATCHES:
            raise MillsideError(f"there is no latch {latch!r}")
        async with self._switching:
            return await asyncio.to_thread(set_switches, self._where, names, False, who, why)

    async def settle(self, user: User | None, word: str, why: str) -> str:
        """Accepts a shift, or rejects the gauge's results."""
        who = self._entitled(user, "reset")
        async with self._switching:
            return await asyncio.to_thread(settle_shift, self.line, self._where, word, who, why)

    def _entitled(self, user: User | None, right: str) -> str:
        """A session may be days old, so the user must still be in the file just as at the login."""
        if user is None or self.users.read().get(user.name) != user:
            raise Denied("log in first")
        if right not in user.rights:
            raise Denied(f"this user may not {RIGHTS[right]}")
        return user.name
