"""One HTML file with no script and no outside asset. Every plain string is escaped."""

from collections.abc import Iterable, Sequence
from html import escape

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; margin: 0 auto; padding: 1rem 1.5rem 3rem;
  max-width: 70rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; margin-bottom: 0 }
h2 { font-size: 1.15rem; margin-top: 2rem; border-bottom: 1px solid #ccc }
.banner { padding: .7rem 1rem; border-left: 5px solid #2f6690; background: #eef3f7; font-weight: 600 }
.banner.alarm { border-color: #c8551b; background: #fcefe6 }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid #e3e3e3 }
th:first-child, td:first-child { text-align: left; padding-left: 0 }
.figures { display: grid; gap: 1rem 2rem;
  grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)) }
figure { margin: 0; break-inside: avoid }
figure svg { width: 100%; height: auto }
figure text { font-family: system-ui, sans-serif !important }
figcaption { font-weight: 600 }
pre { background: #f4f4f4; padding: .7rem 1rem; overflow-x: auto }
"""


class Html(str):
    """Markup that is known to be safe."""


def tag(name: str, *parts: str, kind: str = "") -> Html:
    inner = "".join(part if isinstance(part, Html) else escape(part) for part in parts)
    opening = f'{name} class="{escape(kind)}"' if kind else name
    return Html(f"<{opening}>{inner}</{name}>\n")


def page(title: str, *parts: str) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy"'
        """ content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">\n"""
        f"{tag('title', title)}<style>{STYLE}</style>\n{tag('body', tag('h1', title), *parts)}</html>\n"
    )


def section(heading: str, *parts: str) -> Html:
    return tag("section", tag("h2", heading), *parts)


def banner(text: str, *, alarm: bool = False) -> Html:
    return tag("p", text, kind="banner alarm" if alarm else "banner")


def bullets(items: Iterable[str]) -> Html:
    return tag("ul", *(tag("li", item) for item in items))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Html:
    head = tag("tr", *(tag("th", cell) for cell in header))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", head, *body), kind="scroll")


def figures(plots: dict[str, Html]) -> Html:
    """Plots side by side, each under its caption."""
    shown = (tag("figure", tag("figcaption", caption), plot) for caption, plot in plots.items())
    return tag("div", *shown, kind="figures")
