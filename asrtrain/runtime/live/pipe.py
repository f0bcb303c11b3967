"""Reading a pipe in the background, so that a recorder never has to wait for the recogniser."""

import math
import os
import queue
import select
import threading
import time

_READ_BYTES, _QUEUED_READS = 4096, 2048  # four minutes of 16-bit mono at 16 kHz
_POLL = 0.05  # seconds
_GRACE = 0.3  # seconds. Ctrl-C reaches the recorder too, which then writes what it holds.


class PipeReader:
    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._deadline = descriptor, math.inf
        self._queue = queue.Queue[bytes | OSError](_QUEUED_READS)
        self._held, self._has_ended = b"", False
        threading.Thread(target=self._fill, daemon=True).start()

    def stop(self) -> None:
        """End the input soon, even if the writer goes on. What has come can still be read."""
        self._deadline = min(self._deadline, time.monotonic() + _GRACE)

    def peek(self, size: int) -> bytes:
        """Waits for so many bytes. There are fewer only at the end."""
        while len(self._held) < size and not self._has_ended:
            if isinstance(chunk := self._next(), OSError):
                raise chunk
            self._held, self._has_ended = self._held + chunk, not chunk
        return self._held[:size]

    def read(self, size: int) -> bytes:
        data = self.peek(size)
        self._held = self._held[size:]
        return data

    def _next(self) -> bytes | OSError:
        # A wait with no end could miss a signal that the system gave to another thread.
        while True:
            try:
                return self._queue.get(timeout=_POLL)
            except queue.Empty:
                continue

    def _fill(self) -> None:
        try:
            while time.monotonic() < self._deadline:
                if select.select([self._descriptor], [], [], _POLL)[0]:
                    if not (chunk := os.read(self._descriptor, _READ_BYTES)):
                        break
                    self._queue.put(chunk)
        except OSError as error:
            self._queue.put(error)
        self._queue.put(b"")
