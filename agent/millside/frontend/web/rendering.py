"""The templates, and how they write out times and numbers. Jinja escapes all text."""

import re
import time
from datetime import date, datetime
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from millside.core.formatting import number_text
from millside.frontend.web import drawing
from millside.review.figures import figure
from millside.system import clock

STATIC = Path(__file__).with_name("static")


def _local(moment: float | str) -> datetime:
    return datetime.fromtimestamp(clock.seconds(moment) if isinstance(moment, str) else moment)


def time_text(moment: float | str) -> str:
    """The IPC's local time, with the date unless it is today's."""
    local = _local(moment)
    return local.strftime("%H:%M:%S" if local.date() == date.today() else "%Y-%m-%d %H:%M")


def short_time(moment: float | str) -> str:
    """Five characters, for narrow places: the time within the last day, and the date before that."""
    local = _local(moment)
    return local.strftime("%H:%M" if time.time() - local.timestamp() < 86400 else "%m-%d")


def with_code(text: str) -> Markup:
    """Messages put commands and keys between backticks."""
    return Markup(re.sub("`([^`]*)`", r"<code>\1</code>", str(escape(text))))


def environment(*more_folders: Path) -> Environment:
    templates = Environment(
        loader=FileSystemLoader([STATIC.with_name("templates"), STATIC, *more_folders]),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(time=time_text, short_time=short_time, local=clock.local, seconds=clock.seconds)
    templates.filters.update(code=with_code, number=number_text, figure=figure)
    templates.globals.update(drawing=drawing)
    return templates
