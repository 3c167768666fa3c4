"""Writes the tables of docs/reference/line-file.md from the schema: `python -m tests.docs.line_file`."""

import json

from millside import laws
from millside.commissioning.template import schema
from tests.docs import ROOT

PAGE = ROOT / "docs" / "reference" / "line-file.md"
MARK = "<!-- From here on, `python -m tests.docs.line_file` writes this page. -->\n"
# The definitions that are no section, and the heading of each that is.
TAGS = {"Input": "An input", "Tag": "An output"}
LAWS = {law.__name__: f"setpoint, with law {law.__name__.lower()}" for law in laws.LAWS}
LAWS["Heater"] = "setpoint, with law direct and a heater"
TYPES = {"string": "text", "integer": "whole number", "number": "number", "boolean": "true or false"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
FEWEST_SHARED = 2


def anchor(heading):
    return heading.lower().replace(".", "").replace(",", "").replace(" ", "-")


def kind(spec, key, headings):
    """What a key takes, in words. Sections are given a heading when they are first met."""
    if not spec:
        return "cells"
    if "$ref" in spec:
        name = spec["$ref"].rpartition("/")[2]
        heading = headings.setdefault(name, (TAGS | LAWS).get(name, key))
        words = heading.lower() if name in TAGS else heading.split()[-1] if name in LAWS else "section"
        return f"[{words}](#{anchor(heading)})"
    if options := spec.get("anyOf") or spec.get("oneOf"):
        options = [option for option in options if option.get("type") != "null"]
        sections = [option for option in options if "$ref" in option]
        return " or ".join(kind(option, key, headings) for option in sections or options)
    if "enum" in spec or "const" in spec:
        return " or ".join(f"`{value}`" for value in spec.get("enum") or [spec["const"]])
    if "prefixItems" in spec:
        return "[text, text]" if spec["prefixItems"][0].get("type") == "string" else "[low, high]"
    if "items" in spec:
        return f"list of {kind(spec['items'], key, headings)}"
    if "additionalProperties" in spec:
        return f"name: {kind(spec['additionalProperties'], key, headings)}"
    bounds = ", ".join(f"{sign} {spec[bound]:g}" for bound, sign in BOUNDS.items() if bound in spec)
    if "minimum" in spec and "maximum" in spec:
        bounds = f"{spec['minimum']:g} to {spec['maximum']:g}"
    return (
        "path" if spec.get("format") == "path" else f"{TYPES.get(str(spec['type']), 'text')} {bounds}".strip()
    )


def row(key, spec, required, takes):
    default = (
        "" if spec.get("default") in (None, "", [], {}) else json.dumps(spec["default"], ensure_ascii=False)
    )
    default = "required" if required else default and f"`{default}`"
    meaning = " ".join(spec.get("description", "").split())
    return f"| `{key}` | {takes} | {default.replace(chr(34), '')} | {meaning} |\n"


def table(heading, rows, earlier):
    """Keys that an earlier section has in just the same form are only named."""
    text = f"\n## {heading}\n"
    for other, others in earlier.items():
        shared = [key for key in rows if rows[key] == others.get(key)]
        if len(shared) >= FEWEST_SHARED:
            keys = ", ".join(f"`{key}`" for key in shared)
            text += f"\nThese keys are as under [{other}](#{anchor(other)}): {keys}.\n"
            rows = {key: rows[key] for key in rows if key not in shared}
    if rows:
        text += "\n| Key | Takes | Default | Meaning |\n|---|---|---|---|\n" + "".join(rows.values())
    return text


def tables():
    whole = schema()
    definitions, headings, done = whole["$defs"] | {"Line": whole}, {"Line": "Top level"}, {}

    def section(name):
        known, heading, rows = set(headings), headings[name], {}
        for key, spec in definitions[name]["properties"].items():
            path = key if name == "Line" else f"{heading.partition(',')[0]}.{key}"
            rows[key] = row(
                key, spec, key in definitions[name].get("required", ()), kind(spec, path, headings)
            )
        text = table(heading, rows, done)
        done[heading] = rows
        return text + "".join(map(section, [child for child in headings if child not in known]))

    text = section("Line")
    assert len(done) == len(definitions)
    return text


def page():
    return PAGE.read_text().partition(MARK)[0] + MARK + tables()


if __name__ == "__main__":
    PAGE.write_text(page())
