"""The routes."""

import asyncio
import gc
import logging
import re
import ssl
import time
from asyncio import TaskGroup
from collections import defaultdict

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import generate_latest

from millside.config.links import Web
from millside.core.authority import ACCEPTED, REJECTED
from millside.errors import MillsideError
from millside.frontend.controls import Controls, Denied, TooManyFailures
from millside.frontend.metrics import Metrics
from millside.frontend.ports import accept, listen
from millside.frontend.reports import AgentReports
from millside.frontend.users import User
from millside.frontend.web import effects
from millside.frontend.web.access import HEADERS, LINKED, Access
from millside.frontend.web.pages import Pages
from millside.frontend.web.rendering import STATIC
from millside.journal.database import JournalError
from millside.journal.switches import one_line
from millside.review.listing import FILTERS, LAST_ID, Search

log = logging.getLogger(__name__)

JOURNAL_ID = "[1-9][0-9]{0,15}"
OWN_PAGE = re.compile(r"/((coils|results)[\w/?=&%.+:~*-]*)?", re.ASCII)
MAX_BODY = 16384
BODY_WAIT_S = 10
STATUS_CODES = {TooManyFailures: 429, Denied: 403, JournalError: 503}


async def start_web(settings: Web, reports: AgentReports, controls: Controls, jobs: TaskGroup) -> None:
    quiet = logging.getLogger("aiohttp.server")
    quiet.disabled = True  # it logs a traceback for every request that is not HTTP; `guard` logs our own
    routes, tls = Routes(settings, reports, controls), _tls(settings)
    runner = web.AppRunner(routes.app, access_log=None, keepalive_timeout=30)
    await runner.setup()
    assert runner.server
    jobs.create_task(accept(listen("web", settings), runner.server, tls))
    jobs.create_task(routes.pages.keep_the_ledger())
    log.info("The web page is at %s", settings.url)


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


def _search(request: web.Request) -> Search:
    query, before = request.query, request.query.get("before")
    if before and not re.fullmatch(f"0|{JOURNAL_ID}", before):
        raise MillsideError("`before` must be a journal id")
    if (only := query.get("only", "all")) not in ("all", *FILTERS):
        raise MillsideError(f"`only` must be all, or one of {', '.join(FILTERS)}")
    return Search(query.get("id", "").strip(), only, query.get("at", ""), int(before or LAST_ID))


class Routes:
    def __init__(self, settings: Web, reports: AgentReports, controls: Controls) -> None:
        self.reports = reports
        self.controls = controls
        self.access = Access(settings, controls)
        self.pages = Pages(reports, settings)
        self.collector = Metrics(reports)
        self.turns = defaultdict[str, asyncio.Lock](asyncio.Lock)  # slow pages leave a thread for the switch
        self.app = web.Application(middlewares=[self.guard], client_max_size=MAX_BODY)
        self.app.on_response_prepare.append(self._add_headers)
        router = self.app.router
        router.add_get("/", self.overview)
        router.add_get("/coils", self.coils)
        router.add_get(f"/coils/{{number:{JOURNAL_ID}}}", self.coil)
        router.add_get("/results", self.results)
        router.add_get("/metrics", self.metrics)
        router.add_get("/health", self.health)
        router.add_get("/login", self.login_form)
        router.add_post("/login", self.log_in)
        router.add_post("/logout", self.access.log_out)
        router.add_post("/fallback/{action:on|off|reset}", self.switch)
        router.add_post("/correction/{action:accept|reset}", self.switch)
        router.add_static("/static", STATIC, name="static")

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            await self.access.check(request)
            return await handler(request)
        except web.HTTPNotFound:
            return self._page("trouble", "There is no such page.", 404)
        except (web.HTTPException, ConnectionError):
            raise
        except MillsideError as error:
            text, code = _sentence(error), STATUS_CODES.get(type(error), 400)
            is_page = request.path.startswith(LINKED)
            return self._page("trouble", text, code) if is_page else web.Response(text=text, status=code)
        except Exception as error:
            log.error("The web page failed at %s: %r", request.rel_url.raw_path, error)
            raise

    def _page(self, page: str, complaint: str, status: int) -> web.Response:
        return _html(self.pages.render(page, complaint=complaint), status)

    async def _add_headers(self, _: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(HEADERS | {"Server": "Millside"})

    async def overview(self, request: web.Request) -> web.Response:
        """The script asks once a second, and names the version that it has."""
        version, page = await self.pages.overview()
        response = web.Response(status=204) if request.query.get("has") == version else _html(page)
        response.headers.update({"Millside-Version": version, "Millside-Time": f"{time.time():.0f}"})
        return response

    async def coils(self, request: web.Request) -> web.Response:
        async with self.turns["coils"]:
            return _html(await asyncio.to_thread(self.pages.coils, _search(request)))

    async def coil(self, request: web.Request) -> web.Response:
        page = await asyncio.to_thread(self.pages.coil, int(request.match_info["number"]), _search(request))
        missing = "The journal has no such coil. The oldest ones make room for new."
        return _html(page) if page else self._page("trouble", missing, 404)

    async def results(self, request: web.Request) -> web.Response:
        async with self.turns["results"]:
            page = await asyncio.to_thread(self.pages.results, request.query)
            gc.collect()  # a year's rows are large, and a template's circular references would keep them
            return _html(page)

    async def metrics(self, _: web.Request) -> web.Response:
        return web.Response(body=generate_latest(self.collector), content_type="text/plain; version=0.0.4")

    async def health(self, _: web.Request) -> web.Response:
        summary = {"line": self.reports.line.line, "online": False, "health": "failure", "source": "none"}
        alarms = []
        if status := self.reports.status:
            summary |= {"online": True, "health": status.health, "source": status.source}
            alarms = [alarm.reason for alarm in status.alarms]
        code = 503 if summary["health"] == "failure" else 200
        return web.json_response(summary | {"alarms": alarms}, status=code)

    async def login_form(self, _: web.Request) -> web.Response:
        return self._page("login", "" if self.controls.users.read() else "No user has been added yet.", 200)

    async def log_in(self, request: web.Request) -> web.Response:
        try:
            user = await self._user(request, await _form(request))
        except Denied as error:
            return self._page("login", _sentence(error), STATUS_CODES[type(error)])
        wanted = request.query.get("next", "/")
        return self.access.let_in(user, wanted if OWN_PAGE.fullmatch(wanted) else "/")

    async def switch(self, request: web.Request) -> web.Response:
        form, action = await _form(request), request.match_info["action"]
        if not (why := one_line(form["reason"])):
            raise MillsideError("give a reason")
        user = await self._user(request, form)
        if request.path.startswith("/correction"):
            word = ACCEPTED if action == "accept" else REJECTED
            return web.Response(text=await self.controls.settle(user, word, why))
        if action == "reset":
            done = await self.controls.reset(user, why, form["latch"])
        else:
            named = form["named"].splitlines()  # the requests that the dialog showed
            done = await self.controls.switch(user, "web", action == "on", why, *named)
        return web.Response(text=effects.outcome(done))

    async def _user(self, request: web.Request, form: dict[str, str]) -> User:
        if not self.controls.users.read():
            raise Denied("no user has been added yet; an engineer adds one with “millside user add”")
        return await self.controls.log_in(form["name"], form["password"], request.remote or "")


async def _form(request: web.Request) -> dict[str, str]:
    """A field that was not sent is empty."""
    if request.content_type != "application/x-www-form-urlencoded":
        raise web.HTTPUnsupportedMediaType
    try:
        sent = await asyncio.wait_for(request.post(), BODY_WAIT_S)
    except (TimeoutError, ValueError, LookupError):
        raise web.HTTPBadRequest from None
    return defaultdict(str, {name: str(sent[name]) for name in sent})
