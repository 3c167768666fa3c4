"""The routes."""

import asyncio
import logging
import re
import ssl
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from millside.config.links import Web
from millside.errors import MillsideError
from millside.frontend.controls import Controls, Denied, TooManyFailures
from millside.frontend.metrics import Metrics
from millside.frontend.ports import accept, listen
from millside.frontend.reports import AgentReports
from millside.frontend.users import User
from millside.frontend.web.access import HEADERS, Access
from millside.frontend.web.pages import Pages
from millside.journal.database import JournalError
from millside.journal.switches import one_line

log = logging.getLogger(__name__)

JOURNAL_ID = "[1-9][0-9]{0,15}"
MAX_BODY = 16384
BODY_WAIT_S = 10
STATUS_CODES = {TooManyFailures: 429, Denied: 403, JournalError: 503}


@asynccontextmanager
async def serve_web(
    settings: Web, reports: AgentReports, controls: Controls
) -> AsyncIterator[Callable[[], Coroutine[None, None, None]]]:
    """Yields the job that takes the connections."""
    quiet = logging.getLogger("aiohttp.server")
    quiet.disabled = True  # it logs a traceback for every request that is not HTTP; `guard` logs our own
    runner = web.AppRunner(Routes(settings, reports, controls).app, access_log=None, keepalive_timeout=30)
    await runner.setup()
    assert runner.server
    try:
        tls = _tls(settings)
        with listen("web", settings) as listener:
            log.info("The web page is at %s", settings.url)
            yield partial(accept, listener, runner.server, tls)
    finally:
        await runner.cleanup()


def _tls(settings: Web) -> ssl.SSLContext | None:
    if settings.cert_file is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        raise MillsideError(
            f"web.cert_file {settings.cert_file} and web.key_file {settings.key_file} must be a readable "
            f"PEM certificate and its key, with no passphrase ({error.strerror})"
        ) from None
    return context


def _html(text: str, status: int = 200) -> web.Response:
    return web.Response(text=text, status=status, content_type="text/html")


def _sentence(error: Exception) -> str:
    return f"{str(error)[0].upper()}{str(error)[1:]}."


class Routes:
    def __init__(self, settings: Web, reports: AgentReports, controls: Controls) -> None:
        self.reports = reports
        self.controls = controls
        self.access = Access(settings, controls)
        self.pages = Pages(reports, settings)
        self.collector = Metrics(reports)
        self.app = web.Application(middlewares=[self.guard], client_max_size=MAX_BODY)
        self.app.on_response_prepare.append(self._add_headers)
        self.app.add_routes(
            [
                web.get("/", self.overview),
                web.get("/coils", self.coils),
                web.get(f"/coils/{{number:{JOURNAL_ID}}}", self.coil),
                web.get("/metrics", self.metrics),
                web.get("/health", self.health),
                web.get("/login", self.login_form),
                web.post("/login", self.log_in),
                web.post("/logout", self.log_out),
                web.post("/fallback/{action:on|off|reset}", self.fallback),
                web.static("/static", Path(__file__).with_name("static"), name="static"),
            ]
        )

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            await self.access.check(request)
            return await handler(request)
        except (web.HTTPException, ConnectionError):
            raise
        except MillsideError as error:
            return web.Response(text=_sentence(error), status=STATUS_CODES.get(type(error), 400))
        except Exception as error:
            log.error("The web page failed at %s: %r", request.rel_url.raw_path, error)
            raise

    async def _add_headers(self, _: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(HEADERS | {"Server": "Millside"})

    async def overview(self, request: web.Request) -> web.Response:
        """The script asks once a second, and names the version that it has."""
        version, page = await self.pages.overview()
        response = web.Response(status=204) if request.query.get("has") == version else _html(page)
        response.headers.update({"Millside-Version": version, "Millside-Time": f"{time.time():.0f}"})
        return response

    async def coils(self, request: web.Request) -> web.Response:
        coil_id, before = request.query.get("id", "").strip(), request.query.get("before")
        if before is not None and not re.fullmatch(JOURNAL_ID, before):
            raise MillsideError("`before` must be a journal id")
        return _html(await asyncio.to_thread(self.pages.coils, coil_id, int(before) if before else None))

    async def coil(self, request: web.Request) -> web.Response:
        found, page = await asyncio.to_thread(self.pages.coil, int(request.match_info["number"]))
        return _html(page, 200 if found else 404)

    async def metrics(self, _: web.Request) -> web.Response:
        return web.Response(body=self.collector.text(), headers={"Content-Type": "text/plain; version=0.0.4"})

    async def health(self, _: web.Request) -> web.Response:
        summary = {"line": self.reports.line.line, "online": False, "health": "failure", "source": "none"}
        alarms = []
        if status := self.reports.status:
            summary |= {"online": True, "health": status.health, "source": status.source}
            alarms = [alarm.reason for alarm in status.alarms]
        code = 503 if summary["health"] == "failure" else 200
        return web.json_response(summary | {"alarms": alarms}, status=code)

    async def login_form(self, _: web.Request) -> web.Response:
        return _html(self.pages.login("" if self.controls.users.read() else "No user has been added yet."))

    async def log_in(self, request: web.Request) -> web.Response:
        try:
            user = await self._user(request)
        except Denied as error:
            return _html(self.pages.login(_sentence(error)), STATUS_CODES[type(error)])
        response = web.Response(status=303, headers={"Location": "/"})
        self.access.remember(response, user)
        return response

    async def log_out(self, _: web.Request) -> web.Response:
        response = web.Response(status=303, headers={"Location": "/login"})
        response.del_cookie(self.access.cookie)
        return response

    async def fallback(self, request: web.Request) -> web.Response:
        if not (why := one_line(await _field(request, "reason"))):
            raise MillsideError("give a reason")
        user, action = await self._user(request), request.match_info["action"]
        if action == "reset":
            await self.controls.reset(user, why)
        else:
            await self.controls.switch(user, "web", action == "on", why)
        return web.Response(status=204)

    async def _user(self, request: web.Request) -> User:
        name, password = await _field(request, "name"), await _field(request, "password")
        if not self.controls.users.read():
            raise Denied("no user has been added yet; an engineer adds one with “millside user add”")
        return await self.controls.log_in(name, password, request.remote or "")


async def _field(request: web.Request, name: str) -> str:
    if request.content_type != "application/x-www-form-urlencoded":
        raise web.HTTPUnsupportedMediaType
    try:
        return str((await asyncio.wait_for(request.post(), BODY_WAIT_S)).get(name, ""))
    except (TimeoutError, ValueError, LookupError):
        raise web.HTTPBadRequest from None
