"""Annotation files for the tests, written without the code that reads them."""

from pympi.Elan import Eaf
from pympi.Praat import TextGrid


def write_text_grid(path, tiers, seconds=6, mode="normal", codec="utf-8"):
    """A tier is a list of (start, end, text), or of (time, text) for points."""
    grid = TextGrid(xmax=seconds)
    for name, entries in tiers.items():
        are_points = entries and len(entries[0]) == 2
        tier = grid.add_tier(name, "TextTier" if are_points else "IntervalTier")
        for entry in entries:
            (tier.add_point if are_points else tier.add_interval)(*entry)
    path.parent.mkdir(parents=True, exist_ok=True)
    grid.to_file(str(path), codec=codec, mode=mode)
    return path


def make_eaf(tiers, media=()):
    """A tier's key is its name, or that and its participant. A medium is a URL and an offset."""
    eaf = Eaf()
    eaf.add_linguistic_type("same", "Symbolic_Association", timealignable=False)
    for key, labels in tiers.items():
        name, participant = key if isinstance(key, tuple) else (key, None)
        eaf.add_tier(name, part=participant)
        for start, end, text in labels:
            eaf.add_annotation(name, round(1000 * start), round(1000 * end), text)
    for url, offset in media:
        relative = url if url.startswith(".") else None
        eaf.add_linked_file("file:///gone.wav" if relative else url, relative, "audio/*", offset)
    return eaf


def write_eaf(path, tiers, media=()):
    path.parent.mkdir(parents=True, exist_ok=True)
    make_eaf(tiers, media).to_file(str(path))
    return path


def segments(data):
    """Each utterance of a data dir in order of time: start, end, speaker if any, and words."""
    text, who, spans = (
        dict(line.partition(" ")[::2] for line in (data / name).read_text().splitlines())
        for name in ("text", "utt2spk", "segments")
    )
    return sorted(
        (*map(float, span.split()[1:]), "" if who[key] == key else who[key], text[key])
        for key, span in spans.items()
    )
