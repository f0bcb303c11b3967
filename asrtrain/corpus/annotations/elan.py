"""ELAN's .eaf files.

pympi makes our tiers. A user's file is handled as XML, because pympi refuses some valid files, and
writes others back without their links to controlled vocabularies.
"""

import math
import mimetypes
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote, unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from pympi.Elan import Eaf, to_adocument

from asrtrain.base.errors import UserError
from asrtrain.corpus.annotations.tiers import Annotations, Label, Medium, Tier

SIGNATURE = re.compile(r"\s*(<\?xml.*?>)?\s*<ANNOTATION_DOCUMENT")

_OUR_TYPE = "asrtrain"
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def read_eaf(path: Path) -> Annotations:
    root = _parse(path)
    try:
        spans = _spans(root)
        tiers = [_tier(tier, spans) for tier in root.iterfind("TIER")]
        media = [_medium(link, path.parent) for link in root.iterfind("HEADER/MEDIA_DESCRIPTOR")]
    except (KeyError, ValueError, OverflowError) as error:
        raise UserError(f"this ELAN file is damaged ({error}). Save it again from ELAN.") from None
    return Annotations("eaf", tiers, media)


def new_eaf(tiers: Sequence[Tier], audio: Path, folder: Path) -> str:
    """A document that is to lie in `folder`, linked to the audio."""
    document = _document(tiers, 0.0, 0)
    kind = mimetypes.guess_type(audio.name)[0] or "audio/*"
    document.add_linked_file("", mimetype=kind)
    root = to_adocument(document)
    for link in root.iter("MEDIA_DESCRIPTOR"):
        _link(link, audio, folder)
    return _as_text(root)


def eaf_with(
    tiers: Sequence[Tier], original: Path, audio: Path, offset: float, folder: Path
) -> str:
    """A copy for `folder` with more tiers, which are timed in the audio and not from `offset`."""
    root = _parse(original)
    numbers = re.findall(r"""["'](?:a|ts)(\d{1,18})["']""", _as_text(root))
    document = _document(tiers, offset, max(map(int, numbers), default=0))
    ours = to_adocument(document)
    if (order := root.find("TIME_ORDER")) is not None:
        order.extend(ours.iter("TIME_SLOT"))
    # The schema wants the tiers together, and their types straight after them.
    end = 1 + max(at for at, part in enumerate(root) if part.tag == "TIER")
    has_type = root.find(f"LINGUISTIC_TYPE[@LINGUISTIC_TYPE_ID='{_OUR_TYPE}']") is not None
    root[end:end] = ours.findall("TIER") + ([] if has_type else ours.findall("LINGUISTIC_TYPE"))
    for counter in root.iterfind("HEADER/PROPERTY[@NAME='lastUsedAnnotationId']"):
        counter.text = str(document.maxaid)
    for link in root.iterfind("HEADER/MEDIA_DESCRIPTOR"):
        paths = _medium(link, original.parent).paths
        if any(path.name == audio.name for path in paths):
            _link(link, audio, folder)
        elif found := next(filter(os.path.isfile, paths), None):
            _link(link, found, folder)
    return _as_text(root)


def _parse(path: Path) -> Element:
    try:
        root = ElementTree.parse(path).getroot()
    except OSError as error:
        raise UserError(f"it cannot be read: {error.strerror}. Check the path.") from None
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UserError(f"this ELAN file is damaged ({error}). Save it again from ELAN.") from None
    if root.tag != "ANNOTATION_DOCUMENT":
        raise UserError("this is not an ELAN file. Check the path.")
    return root


def _spans(root: Element) -> dict[str, tuple[float, float]]:
    """Each annotation's times. One that has none of its own gets those of what encloses it."""
    slots = (slot.attrib for slot in root.iter("TIME_SLOT") if "TIME_VALUE" in slot.attrib)
    times = {slot["TIME_SLOT_ID"]: int(slot["TIME_VALUE"]) / 1000 for slot in slots}
    aligned = [each.attrib for each in root.iter("ALIGNABLE_ANNOTATION")]
    pairs = [(each["TIME_SLOT_REF1"], each["TIME_SLOT_REF2"]) for each in aligned]
    earlier = {end: start for start, end in pairs if end not in times}
    later = {start: end for start, end in pairs if start not in times}
    spans = {
        each["ANNOTATION_ID"]: (
            times.get(_last(start, earlier), math.nan),
            times.get(_last(end, later), math.nan),
        )
        for each, (start, end) in zip(aligned, pairs, strict=True)
    }
    references = (each.attrib for each in root.iter("REF_ANNOTATION"))
    parents = {each["ANNOTATION_ID"]: each["ANNOTATION_REF"] for each in references}
    return spans | {key: spans[_last(key, parents)] for key in parents}


def _last(key: str, links: dict[str, str]) -> str:
    for _ in links:  # and no further, if they form a loop
        if key not in links:
            break
        key = links[key]
    return key


def _tier(tier: Element, spans: dict[str, tuple[float, float]]) -> Tier:
    texts = defaultdict(list)
    for each in tier.iterfind("ANNOTATION/*"):
        texts[spans[each.attrib["ANNOTATION_ID"]]].append(each.findtext("ANNOTATION_VALUE", ""))
    labels = [Label(*span, " ".join(parts)) for span, parts in texts.items()]
    participant = tier.get("PARTICIPANT", "").strip()
    return Tier(tier.attrib["TIER_ID"], labels, participant, "PARENT_REF" in tier.attrib)


def _medium(link: Element, folder: Path) -> Medium:
    """ELAN leaves spaces in its URLs, and other programs escape them."""
    urls = filter(None, (link.get("RELATIVE_MEDIA_URL"), link.get("MEDIA_URL")))
    names = (re.sub(r"^file:(//(?=/)|/(?=\.))?", "", url.replace("\\", "/")) for url in urls)
    spellings = (each for name in names for each in (name, unquote(name, errors="surrogateescape")))
    paths = tuple(Path(os.path.normpath(folder.resolve() / name)) for name in spellings)
    return Medium(paths, int(link.get("TIME_ORIGIN") or 0) / 1000)


def _document(tiers: Sequence[Tier], offset: float, last_id: int) -> Eaf:
    document = Eaf(author="")
    document.header["TIME_UNITS"] = "milliseconds"
    document.remove_tier("default")
    document.linguistic_types.clear()
    document.properties.clear()
    document.add_linguistic_type(_OUR_TYPE)
    document.maxts = document.maxaid = max(1, last_id)
    for tier in tiers:
        document.add_tier(tier.name, _OUR_TYPE, part=tier.participant or None)
        for *times, text in tier.labels:
            start, end = (max(0, round(1000 * (time - offset))) for time in times)
            document.add_annotation(tier.name, start, max(end, start + 1), text)
    return document


def _link(link: Element, audio: Path, folder: Path) -> None:
    audio = audio.parent.resolve() / audio.name
    relative = os.path.relpath(audio, folder.resolve())
    for key, url in (
        ("MEDIA_URL", f"file://{audio}"),
        ("RELATIVE_MEDIA_URL", relative if relative.startswith("../") else f"./{relative}"),
    ):
        link.set(key, url if url.isprintable() else quote(os.fsencode(url), safe="/:"))


def _as_text(root: Element) -> str:
    ElementTree.indent(root, "    ")
    body = _NOT_IN_XML.sub(" ", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body.rstrip()}'
