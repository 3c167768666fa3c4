"""One HTML file with no script and no outside asset. Jinja escapes all text."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from millside.core.formatting import number_text
from millside.system import clock


def render(template: str, **values: object) -> str:
    templates = Environment(
        loader=PackageLoader("millside_compile.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": number_text, "local_time": clock.local}
    return templates.get_template(template).render(values)
