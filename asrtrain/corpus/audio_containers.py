"""The sound of an m4a, a video or whatever else soundfile does not read whole, through PyAV."""

import itertools
from collections.abc import Iterable, Iterator

import av
import numpy as np

from asrtrain.base.errors import UserError, counted
from asrtrain.corpus.audio_bytes import ByteRange
from asrtrain.corpus.audio_file import Faults, mix_down
from asrtrain.corpus.audio_source import AudioSource

# In seconds.
_JITTER = 0.1  # A browser's timestamps wander by less than this, with no sound missing.
_LONGEST_GAP = 3600
_LOOSE_END = 0.5  # The last packet may end this long before the stated duration.

_STATE_THEIR_DURATION = ("mov", "matroska")  # Of most others, FFmpeg estimates it.
_BARE_STREAMS = ("mp3", "aac", "loas", "ac3", "eac3")  # whose timestamps it makes up
_BLOCK_FRAMES = 1 << 16


def decode_container(
    part: ByteRange, source: AudioSource, faults: Faults, ignore_wav_sizes: bool
) -> Iterator[tuple[int, np.ndarray]]:
    """Mono blocks from -1 to 1, each with its rate, on the clock that a player would show."""
    # With no protocol, a playlist in place of audio cannot open another file or a URL.
    options = {"protocol_whitelist": "none", "ignore_length": str(int(ignore_wav_sizes))}
    try:
        with av.open(part, "r", container_options=options, metadata_errors="replace") as container:
            timeline = _Timeline(source, (container.start_time or 0) / av.time_base)
            is_timed = container.format.name not in _BARE_STREAMS
            frames = _frames(container, source, faults)
            placed = (timeline.place(frame) if is_timed else (0.0, frame) for frame in frames)
            for (rate, *_), group in itertools.groupby(placed, _form):
                yield from ((rate, block) for block in _mono_blocks(group, rate))
    except av.FFmpegError as error:
        raise UserError(
            f"{source} is damaged or is not audio ({error.strerror}). Check it, or leave it out."
        ) from None


def _frames(
    container: av.container.InputContainer, source: AudioSource, faults: Faults
) -> Iterator[av.AudioFrame]:
    track = container.streams.best("audio")
    if not isinstance(track, av.AudioStream) or track.codec_context is None:
        raise UserError(f"{source} has no audio that can be decoded. Check it, or leave it out.")
    if len(tracks := container.streams.audio) > 1:
        number = tracks.index(track) + 1
        faults.notes.append(f"has {len(tracks)} audio tracks, and only track {number} is read")
    damaged, end = 0, 0.0
    for packet in container.demux():
        if packet.pts is not None and packet.time_base:
            end = max(end, (packet.pts + (packet.duration or 0)) * float(packet.time_base))
        if packet.stream is track:
            try:
                yield from track.decode(packet)
            except av.FFmpegError:  # also for the comfort noise of AMR, which FFmpeg lacks
                damaged += 1
    if damaged:
        faults.notes.append(f"has {counted(damaged, 'packet')} that cannot be decoded")
    missing = (container.duration or 0) / av.time_base - end
    if container.format.name.startswith(_STATE_THEIR_DURATION) and missing > _LOOSE_END:
        faults.missing_seconds += missing


class _Timeline:
    """Finds the silence that timestamps imply: sound that starts late, or that has a gap."""

    def __init__(self, source: AudioSource, start: float) -> None:
        self._source = source
        self._expected = start
        self._jitter = 0.0  # The first frame is placed exactly.

    def place(self, frame: av.AudioFrame) -> tuple[float, av.AudioFrame]:
        """The seconds of silence before a frame, and the frame."""
        gap = 0.0 if frame.time is None else frame.time - self._expected
        if abs(gap) <= self._jitter:
            gap = 0.0
        if gap > _LONGEST_GAP:
            raise UserError(
                f"The timestamps of {self._source} jump by {gap / 3600:.1f} hours, and the limit "
                "is 1. Export its sound as WAV or FLAC."
            )
        # A clock that goes back, as between joined clips, is followed and costs no sound.
        self._expected += gap + frame.samples / max(frame.rate, 1)
        self._jitter = _JITTER
        return max(gap, 0.0), frame


def _form(placed: tuple[float, av.AudioFrame]) -> tuple[int, str, str]:
    frame = placed[1]
    return frame.rate, frame.layout.name, frame.format.name


def _mono_blocks(placed: Iterable[tuple[float, av.AudioFrame]], rate: int) -> Iterator[np.ndarray]:
    as_floats = av.AudioResampler("flt")  # The rate stays, so it holds nothing back.
    held: list[np.ndarray] = []
    count = 0
    for silence, frame in placed:
        if held and (silence or count >= _BLOCK_FRAMES):
            yield mix_down(np.concatenate(held))
            held, count = [], 0
        for left in range(round(silence * rate), 0, -_BLOCK_FRAMES):
            yield np.zeros(min(left, _BLOCK_FRAMES), np.float32)
        held += (each.to_ndarray().reshape(each.samples, -1) for each in as_floats.resample(frame))
        count += frame.samples
    if held:
        yield mix_down(np.concatenate(held))
