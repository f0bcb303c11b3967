"""HTML in which whatever is not built here is escaped."""

import base64
import html
from collections.abc import Iterable, Sequence


class Html(str):
    """Markup, as opposed to text."""


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """An element. The keyword `kind` sets its class."""
    words = "".join(
        f' {"class" if key == "kind" else key}="{html.escape(str(value))}"'
        for key, value in attributes.items()
    )
    if name in ("img", "meta"):
        return Html(f"<{name}{words}>")
    return Html(f"<{name}{words}>{join(children)}</{name}>")


def join(children: Iterable[object]) -> Html:
    return Html("".join(x if isinstance(x, Html) else html.escape(str(x)) for x in children))


def table(headings: Sequence[object], rows: Iterable[Sequence[object]]) -> Html:
    head = tag("tr", *(tag("th", heading) for heading in headings))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", head, *body), kind="wide")


def folded(summary: str, *children: object) -> Html:
    return tag("details", tag("summary", summary), *children)


def note(text: str) -> Html:
    return tag("p", text, kind="note")


def image(content: bytes, media_type: str, description: str, **attributes: object) -> Html:
    source = f"data:{media_type};base64,{base64.b64encode(content).decode()}"
    return tag("img", src=source, alt=description, **attributes)
