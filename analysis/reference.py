"""Update the generated parts of the manual: docs/keys.md, and the section "Functions" of docs/python.md.

In keys.md, the keys, types and defaults come from the settings classes. The column "Meaning" and the text between the
tables are edited in the page itself and are preserved. A new key gets a row with an empty meaning.
"""

import inspect
import math
import re
from annotationlib import Format
from pathlib import Path
from typing import Annotated, Literal, get_args, get_origin

from pydantic import PlainValidator

import eafl_des
from eafl_des.scenario import quantities
from eafl_des.scenario.distributions import Distribution
from eafl_des.scenario.schema import Table
from eafl_des.scenario.settings import Settings

DOCS = Path(__file__).parents[1] / "docs"
FUNCTIONS_HEADING = "\n## Functions\n"
KEY_TABLE_HEADER = "| Key | Type | Default | Meaning |\n|---|---|---|---|\n"

# By SI unit: the name of the type, and the units in which a default is shown, from the largest.
QUANTITY_TYPES = {
    "b": ("size", {"Mb": 1e6}),
    "b/s": ("rate", {"Mb/s": 1e6}),
    "Hz": ("frequency", {"GHz": 1e9, "MHz": 1e6}),
    "W": ("power", {"W": 1}),
    "s": ("time", {"s": 1}),
    "m": ("length", {"m": 1}),
    "1/W": ("gain", {}),
    "%": ("fraction", {}),
    "deg": ("degrees", {}),
    "dB": ("decibels", {"dB": 1}),
}
PLAIN_TYPES = {bool: "Boolean", int: "integer", float: "number", str: "string", dict: "table", tuple: "list"}


def iter_type_parts(annotation):
    """Yield `annotation` and every type and metadata object that is nested in it."""
    yield annotation
    for argument in get_args(annotation):
        yield from iter_type_parts(argument)


def find_table(annotation):
    """Return the table class in `annotation`, or None."""
    return next(
        (part for part in iter_type_parts(annotation) if isinstance(part, type) and issubclass(part, Table)), None
    )


def find_validator(parts):
    """Return the qualified name of the field's parsing function and its kind of quantity, if it has them."""
    for part in parts:
        if isinstance(part, PlainValidator):
            return part.func.__qualname__, inspect.getclosurevars(part.func).nonlocals.get("kind")
    return "", None


def describe_quantity(kind: quantities.Kind):
    """Return the name of the type and the units for its default."""
    fallback = ("integer" if kind.is_integer else "number", {})
    return next((entry for unit, entry in QUANTITY_TYPES.items() if unit in kind.units), fallback)


def describe_type(field):
    """Return the name of a field's type and the units for its default."""
    parts = [*field.metadata, *iter_type_parts(field.annotation)]
    if choices := [choice for part in parts if get_origin(part) is Literal for choice in get_args(part)]:
        return ", ".join(f'`"{choice}"`' for choice in choices), {}
    validator_name, kind = find_validator(parts)
    if kind:
        name, units = describe_quantity(kind)
        suffixes = {"validate_per_client": ", per client", "validate_quantities": ", or a list"}
        return name + suffixes.get(validator_name.split(".")[0], ""), units
    if validator_name == "_parse_names":
        return "string, or a list", {}
    if find_table(field.annotation):
        return "list of tables" if get_origin(field.annotation) is tuple else "table", {}
    origins = (
        get_origin(part) or part for part in iter_type_parts(field.annotation) if get_origin(part) is not Annotated
    )
    return next(PLAIN_TYPES[origin] for origin in origins if origin in PLAIN_TYPES), {}


def format_default(value, units):
    """Return `value` as it is written in TOML."""
    match value:
        case Distribution():
            return f"{{ {value.name} = {format_default(value.parameters, units)} }}"
        case tuple():
            return f"[{', '.join(format_default(item, units) for item in value)}]"
        case bool():
            return str(value).lower()
        case str():
            return f'"{value}"'
        case math.inf:
            return '"never"'
    if value and units:
        unit = next((unit for unit, scale in units.items() if value >= scale), [*units][-1])
        return f'"{value / units[unit]:g} {unit}"'
    return f"{value:g}"


def render_key_row(key, field, meaning):
    type_name, units = describe_type(field)
    if field.is_required():
        default = "required"
    else:
        default = "none" if field.default in (None, (), {}) else f"`{format_default(field.default, units)}`"
    return f"| `{key}` | {type_name} | {default} | {meaning} |\n"


def render_keys_page(page):
    """Return keys.md with a section for each table of a scenario, given its current text."""
    meanings = dict(re.findall(r"^\| `([\w.]+)` \|[^|]*\|[^|]*\| (.*) \|$", page, re.MULTILINE))
    introduction, *sections = page.split("\n## ")
    texts = {section.split("\n")[0]: section.split(KEY_TABLE_HEADER)[0] for section in sections}
    fields_by_section = {"Top level": {}}
    for name, field in Settings.model_fields.items():
        if table := find_table(field.annotation):
            fields_by_section[name] = {f"{name}.{key}": field for key, field in table.model_fields.items()}
        else:
            fields_by_section["Top level"][name] = field
    for name, fields in fields_by_section.items():
        rows = (render_key_row(key, field, meanings.get(key, "")) for key, field in fields.items())
        introduction += f"\n## {texts.get(name, f'{name}\n\n')}{KEY_TABLE_HEADER}{''.join(rows)}"
    return introduction


def render_function(name, function):
    """Return the signature and the docstring of `function`, with its Google-style sections as Markdown lists."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [parameter for parameter in signature.parameters.values() if parameter.name != "self"]
    text = signature.replace(parameters=parameters).format(max_width=100, quote_annotation_strings=False)
    text = re.sub(r"<function .*? at 0x\w+>", "...", text)  # a callback that does nothing
    docstring = re.sub(r"\n {8}", " ", inspect.getdoc(function))
    docstring = re.sub(
        r"^Returns:((?:\n    .*)+)",
        lambda match: f"Returns: {' '.join(match[1].split())}",
        docstring,
        flags=re.MULTILINE,
    )
    docstring = re.sub(r"^    ([\w*, ]+): ", r"- `\1`: ", docstring, flags=re.MULTILINE)
    docstring = docstring.replace("Args:\n", "").replace("Raises:\n", "Raises:\n\n")
    return f"\n### {name}\n\n```text\n{name}{text}\n```\n\n{docstring}\n"


def render_python_page(page):
    """Return python.md with everything after the heading "Functions" regenerated."""
    functions = {name: value for name in eafl_des.__all__ if inspect.isfunction(value := getattr(eafl_des, name))}
    functions |= {"Run.save": eafl_des.Run.save, "Run.report": eafl_des.Run.report}
    sections = (render_function(name, function) for name, function in functions.items())
    return page.split(FUNCTIONS_HEADING)[0] + FUNCTIONS_HEADING + "".join(sections)


RENDERERS = {"keys.md": render_keys_page, "python.md": render_python_page}


def main():
    for name, render_page in RENDERERS.items():
        path = DOCS / name
        path.write_text(render_page(path.read_text("utf-8")), "utf-8")
        print(f"wrote {path}")


if __name__ == "__main__":
    main()
