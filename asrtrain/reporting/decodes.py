"""The page's account of a decode: its errors, and its worst utterances."""

from collections.abc import Iterator

from asrtrain.reporting import plots
from asrtrain.reporting.experiments import BadUtterance, Decode, noting_faults
from asrtrain.reporting.markup import Html, image, join, note, table, tag
from asrtrain.reporting.recordings import Recordings, Spectrogram, Word

_PIXELS_PER_SECOND = 220
_LONGEST_SECONDS = 60


def rate_text(decode: Decode) -> str:
    low, high = decode.interval
    return f"{decode.counts.rate:.2%} ({low:.2%} to {high:.2%})"


def decode_section(decode: Decode) -> Iterator[Html]:
    yield tag("h3", decode.directory.name)
    low, high = decode.interval
    line = tag("code", decode.counts.line(decode.measure))
    yield tag("p", line, f" 95% interval: {low:.2%} to {high:.2%}")
    if not decode.counts.errors:
        return
    confusions = (
        (_token(ref, "inserted"), _token(hyp, "deleted"), count)
        for ref, hyp, count in decode.confusions
    )
    speakers = ((name, f"{c.rate:.1%}", f"{c.errors} / {c.words}") for name, c in decode.speakers)
    yield tag(
        "div",
        tag("div", tag("h4", "Confusions"), table(("Reference", "Heard", "Count"), confusions)),
        tag("div", tag("h4", "Worst speakers"), table(("", decode.measure, "Errors"), speakers)),
        kind="pair",
    )
    if decode.worst:
        yield tag("h4", "Worst utterances")
        yield from _utterances(decode)


def _token(text: str, if_empty: str) -> Html:
    return join([text]) if text else tag("span", if_empty, kind="note")


def _utterances(decode: Decode) -> Iterator[Html]:
    notes: list[str] = []
    recordings, words = None, {}
    with noting_faults(notes, decode.directory / "ctm"):
        recordings = Recordings(decode.directory)
        words = recordings.words([each.key for each in decode.worst])
    for utterance in decode.worst:
        picture = Html()
        if recordings is not None:
            with noting_faults(notes, decode.directory):
                spectrogram = recordings.spectrogram(utterance.key)
                picture = _timeline(utterance, spectrogram, words.get(utterance.key, []))
        counts = tag("code", utterance.counts.line(decode.measure))
        caption = tag("figcaption", tag("b", tag("bdi", utterance.key)), " ", counts)
        yield tag("figure", caption, picture, _alignment(utterance))
    yield from map(note, notes)


def _timeline(utterance: BadUtterance, spectrogram: Spectrogram | None, words: list[Word]) -> Html:
    """The spectrogram, with each word that was heard under its place."""
    if spectrogram is None:
        return note("It has neither audio nor features.")
    frames = spectrogram.frames[: round(_LONGEST_SECONDS / spectrogram.frame_shift)]
    if not len(frames):
        return note("It is too short to have a frame.")
    seconds = len(frames) * spectrogram.frame_shift
    cut = "the first " if len(frames) < len(spectrogram.frames) else ""
    description = f"{spectrogram.description}, {cut}{seconds:.1f} s"
    heard = [pair for pair in utterance.alignment if pair[1]]
    # Scoring may have been by characters, or have dropped words, and then no word is marked.
    kinds = [_kind(*pair) for pair in heard] if len(heard) == len(words) else [""] * len(words)
    boxes = (
        tag(
            "bdi",
            word.text,
            kind=kind,
            title=f"{word.text}: {word.start:.2f} to {word.start + word.duration:.2f} s",
            style=f"left:{word.start / seconds:.3%};width:{word.duration / seconds:.3%}",
        )
        for word, kind in zip(words, kinds, strict=True)
        if word.start < seconds
    )
    picture = image(plots.spectrogram(frames), "image/png", description, title=description)
    width = f"width:{seconds * _PIXELS_PER_SECOND:.0f}px"
    timeline = tag("div", picture, *boxes, kind="timeline", style=width)
    return join([note(description), tag("div", timeline, kind="wide")])


def _alignment(utterance: BadUtterance) -> Html:
    labels = tag("span", tag("bdi", "Reference"), tag("bdi", "Heard"), kind="note")
    pairs = (
        tag("span", tag("bdi", ref or "*"), tag("bdi", hyp or "*"), kind=_kind(ref, hyp))
        for ref, hyp in utterance.alignment
    )
    return tag("div", labels, *pairs, kind="alignment")


def _kind(reference: str, hypothesis: str) -> str:
    return "right" if reference == hypothesis else "wrong"
