"""Fills in a page's template, with all text escaped."""

import base64
import hashlib
from collections.abc import Callable, Mapping
from importlib.resources import files

import jinja2


def render(name: str, filters: Mapping[str, Callable[..., str]], **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("asrtrain", "reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"],
    )
    environment.filters.update(
        filters,
        base64=lambda content: base64.b64encode(content).decode(),
        percent=lambda fraction, digits=2: f"{fraction:.{digits}%}",
    )
    script = files("asrtrain.reporting").joinpath("player.js").read_text("utf-8")
    digest = hashlib.sha256(script.encode()).digest()  # The page's policy allows no other script.
    return environment.get_template(name).render(values, script=script, script_digest=digest)
