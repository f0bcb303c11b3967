"""Decoding every recording once, so that no later stage meets a bad one."""

import functools
import logging
import math
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from asrtrain.base.errors import UserError, counted, first_few
from asrtrain.base.logs import progress
from asrtrain.corpus.audio import open_audio
from asrtrain.corpus.audio_file import MAX_OVERSHOOT, MAX_SECONDS_IN_MEMORY, AudioFile, Faults
from asrtrain.corpus.audio_source import AudioSource
from asrtrain.corpus.candidates import Candidate, Problem
from asrtrain.corpus.paths import is_file

log = logging.getLogger(__name__)

MIN_SECONDS = 0.1  # Kaldi's extract-segments skips anything shorter.
MAX_SECONDS = MAX_SECONDS_IN_MEMORY
_SILENT_RANGE = 2  # Digital silence, with a bit of dither each way.
_MAX_THREADS = 8


@dataclass(frozen=True, slots=True)
class AudioInfo:
    rate: int = 0  # as wav.scp gives it
    recorded_rate: int = 0
    seconds: float = 0.0
    truncated: bool = False
    silent: bool = False
    kaldi_reads: bool = False
    note: str = ""
    error: str = ""


def inspect_all(
    candidates: Iterable[Candidate], allow_commands: bool
) -> dict[AudioSource, AudioInfo]:
    sources = list(dict.fromkeys(candidate.source for candidate in candidates if candidate.source))
    inspect = functools.partial(_inspect, allow_commands=allow_commands)
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS))
    try:
        facts = progress(pool.map(inspect, sources), "Checking audio", "files", total=len(sources))
        return dict(zip(sources, facts, strict=True))
    finally:
        pool.shutdown(cancel_futures=True)


def audio_problem(candidate: Candidate, facts: AudioInfo) -> Problem | None:
    """What is wrong with the candidate's audio. Slight faults are harmless."""
    source, start, end = candidate.source, candidate.start or 0.0, candidate.end
    place = "" if candidate.place == str(source) else f"{candidate.place}: "
    length = f"{facts.seconds:.2f} s"
    if facts.error:
        missing = source is not None and source.file is not None and not is_file(source.file)
        return Problem("no audio" if missing else "unreadable audio", place + facts.error)
    overshoot = (end or start) - facts.seconds
    seconds = min(end or math.inf, facts.seconds) - start
    if facts.truncated and (end is None or overshoot > 0):
        kind, fault = "truncated audio", f"is truncated after {length}. Copy it again."
    elif facts.seconds == 0:
        kind, fault = "empty audio", "is empty: it has no samples. Record it again."
    elif overshoot > MAX_OVERSHOOT or seconds <= 0:
        kind = "segment overshoots"
        fault = f"ends at {length}, before the segment. Check the times."
    elif seconds < MIN_SECONDS - 1e-9:
        kind = "too short"
        fault = f"gives {seconds:.3f} s, too short: the least is {MIN_SECONDS} s."
    elif seconds > MAX_SECONDS:
        kind, fault = "too long", f"gives over {MAX_SECONDS} s in one piece. Cut it into segments."
    elif facts.silent:
        kind, fault = "silent audio", "is silent. Record it again."
    elif overshoot > 0.01:
        message = f"{place}{source} ends at {length}, and the segment is clipped there."
        return Problem("segment clipped", message, harmless=True)
    elif facts.note:
        return Problem("flawed audio", f"{place}{source} {facts.note}.", harmless=True)
    else:
        return None
    return Problem(kind, f"{place}{source} {fault}")


def now_readable(sources: Iterable[AudioSource], allow_commands: bool) -> str | None:
    """Try again those that failed, as the cause may have passed. Says which one is now read."""
    found = (s for s in dict.fromkeys(sources) if not _inspect(s, allow_commands).error)
    return next((f"{source} can now be read" for source in found), None)


def report_resampling(rates: Sequence[tuple[str, int]], rate: int, noun: str) -> None:
    """`rates` pairs each name with the rate that it was recorded at."""
    if down := sum(own > rate for _, own in rates):
        log.info("Resampled %s down to %d Hz.", counted(down, noun), rate)
    if up := [f"{name} ({own} Hz)" for name, own in rates if own < rate]:
        log.warning(
            "Resampled %s up to %d Hz, which leaves the high frequencies empty: %s.",
            counted(len(up), noun), rate, first_few(up, 3),
        )  # fmt: skip


def _inspect(source: AudioSource, allow_commands: bool) -> AudioInfo:
    try:
        with open_audio(source, allow_commands) as sound:
            count, low, high = 0, math.inf, -math.inf
            for block in sound.mono_blocks():
                count += len(block)
                low, high = min(low, block.min()), max(high, block.max())
            return AudioInfo(
                rate=source.wav_rate or sound.samplerate,
                recorded_rate=sound.samplerate,
                seconds=count / sound.samplerate,
                truncated=sound.faults.truncated,
                silent=bool(high - low <= _SILENT_RANGE),
                kaldi_reads=_kaldi_reads(sound),
                note=_note(sound.faults),
            )
    except UserError as error:
        return AudioInfo(error=str(error))


def _note(faults: Faults) -> str:
    notes = faults.notes
    if faults.missing_seconds and not faults.truncated:
        notes = [*notes, f"is {1000 * faults.missing_seconds:.0f} ms shorter than its header says"]
    return ", and ".join(notes)


def _kaldi_reads(sound: AudioFile) -> bool:
    """Whether Kaldi gets the same samples from the bare path. It reads some suffixes as syntax."""
    name = str(sound.source)
    whole_file = name.lower().endswith(".wav") and isinstance(sound.name, bytes)
    plain_name = name.isprintable() and (whole_file or sound.source.offset is not None)
    is_mono_pcm = sound.subtype == "PCM_16" and sound.channels == 1
    is_wav = sound.format in ("WAV", "WAVEX")
    return plain_name and is_wav and is_mono_pcm
