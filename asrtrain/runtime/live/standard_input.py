"""Listening to standard input until it ends or a signal comes."""

import shutil
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from asrtrain.base.errors import UserError, naming
from asrtrain.base.stops import handling_stops
from asrtrain.runtime.live.pipe import PipeReader
from asrtrain.runtime.live.piped_audio import piped_audio
from asrtrain.runtime.recogniser import Recogniser
from asrtrain.runtime.transcripts import Transcript, on_one_line

_SAME_PRESS = 2.0  # seconds. A terminal and a wrapper script may both pass on one key press.


class StandardInput:
    """Starts to read at once, so that nothing is lost while a model loads."""

    def __init__(self) -> None:
        if sys.stdin is None or sys.stdin.isatty():
            raise UserError(
                "With -, audio must be piped in, as in "
                "`arecord -q -f S16_LE -r 16000 | asrtrain transcribe MODEL -`."
            )
        self._pipe = PipeReader(sys.stdin.fileno())
        self._signal, self._signalled_at = 0, 0.0
        self._fault: UserError | None = None
        self._shown = ""
        self.seconds = 0.0

    @contextmanager
    def until_stopped(self) -> Iterator[None]:
        """A signal or bad audio only ends the input. It is raised after the block."""
        with handling_stops(self._on_signal):
            yield
        if self._signal:
            stopped = UserError(f"Stopped after {self.seconds:.1f} seconds of audio.")
            stopped.exit_status = 128 + self._signal
            raise stopped
        if self._fault:
            raise self._fault

    def utterances(self, recogniser: Recogniser) -> Iterator[Transcript]:
        if not self._pipe.peek(1) and self._signal:
            return
        rate, blocks = piped_audio(self._pipe, recogniser.sample_rate)
        with naming("Standard input"):
            stream = recogniser.stream(rate)
        try:
            for block in blocks:
                with naming("Standard input"):
                    so_far = stream.accept(block)
                ended = stream.take_utterances()
                self._show("" if ended else so_far.text)
                yield from ended
        except UserError as error:
            self._fault = error
        self._show("")
        self.seconds = stream.finish().duration
        yield from stream.take_utterances()

    def _on_signal(self, number: int, _frame: object) -> None:
        """A second Ctrl-C does not wait."""
        if not self._signal:
            self._signal, self._signalled_at = number, time.monotonic()
            self._pipe.stop()
        elif number == signal.SIGINT and time.monotonic() > self._signalled_at + _SAME_PRESS:
            raise KeyboardInterrupt

    def _show(self, partial: str) -> None:
        """On a terminal, the end of the utterance so far is rewritten in place."""
        if partial != self._shown and sys.stderr.isatty():
            # Half the width, since a character may take two columns.
            room = max(1, shutil.get_terminal_size().columns // (1 if partial.isascii() else 2) - 1)
            print(f"\r\x1b[K{on_one_line(partial)[-room:]}", end="", file=sys.stderr, flush=True)
        self._shown = partial
