"""Praat's TextGrid, through praatio."""

import re
from collections.abc import Sequence
from typing import Any

from praatio.utilities.errors import PraatioException
from praatio.utilities.textgrid_io import getTextgridAsStr, parseTextgridStr

from asrtrain.base.errors import UserError
from asrtrain.corpus.annotations.tiers import Annotations, Label, Tier

SIGNATURE = re.compile(r'\s*File type\s*=\s*"ooTextFile')

# Praat reads only the strings, the flags and the numbers that stand alone, in either form.
_TOKEN = re.compile(r'("(?:[^"]|"")*")|!.*|(?<![^\s=])(<\w+>|[-+]?[\d.][\d.eE+-]*)(?!\S)')
_INTERVAL_TIER = "IntervalTier"


def read_text_grid(text: str) -> Annotations:
    tiers = [
        Tier(tier["name"], [Label(*entry) for entry in tier["entries"]])
        for tier in _parse(text)["tiers"]
        if tier["class"] == _INTERVAL_TIER
    ]
    return Annotations("textgrid", tiers)


def text_grid(tiers: Sequence[Tier], seconds: float, original: str | None = None) -> str:
    """The long form, with these tiers after those of the `original`. Labels must not overlap."""
    grid: dict[str, Any]
    grid = _parse(original) if original else {"xmin": 0.0, "xmax": seconds, "tiers": []}
    grid["tiers"] += (
        {"class": _INTERVAL_TIER, "name": tier.name, "entries": list(tier.labels)} for tier in tiers
    )
    times = [time for tier in grid["tiers"] for entry in tier["entries"] for time in entry[:-1]]
    extent = {"xmin": min([grid["xmin"], *times]), "xmax": max([grid["xmax"], *times])}
    for part in (grid, *grid["tiers"]):
        part.update(extent)
    return getTextgridAsStr(grid, "long_textgrid", True, minimumIntervalLength=0).rstrip("\n")


def _parse(text: str) -> dict[str, Any]:
    """praatio is given the short form, as in the long one it drops the sign of a time."""
    tokens = list(filter(None, map("".join, _TOKEN.findall(text))))
    if tokens[1:2] != ['"TextGrid"']:
        raise UserError("this is not a TextGrid. In Praat, use Save as text file.")
    try:
        short = "\n".join(['"ooTextFile short"', tokens[1], "", *tokens[2:], ""])
        grid = parseTextgridStr(short, includeEmptyIntervals=True)
        for tier in grid["tiers"]:
            tier["entries"] = [(*map(float, times), label) for *times, label in tier["entries"]]
        # praatio stops without a word where a file is cut short.
        at, is_whole = 6, int(tokens[5]) == len(grid["tiers"])
        for tier in grid["tiers"]:
            is_whole &= int(tokens[at + 4]) == len(tier["entries"])
            at += 5 + sum(map(len, tier["entries"]))
    except (PraatioException, ValueError, IndexError):
        is_whole = False
    if not is_whole or at != len(tokens):
        raise UserError("this TextGrid is cut short or damaged. Save it again from Praat.")
    return grid
