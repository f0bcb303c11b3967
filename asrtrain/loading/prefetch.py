"""Prefetching in a background thread, through a bounded queue."""

import queue
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

T = TypeVar("T")

_END = object()


@contextmanager
def prefetched(items: Iterable[T], depth: int) -> Iterator[Iterator[T]]:
    """Iterate while a thread keeps up to `depth` items ready. Its errors are raised here."""
    ready: queue.Queue[tuple[Any, BaseException | None]] = queue.Queue(depth)
    closed = threading.Event()

    def produce() -> None:
        try:
            for item in items:
                ready.put((item, None))
                if closed.is_set():
                    return
            ready.put((_END, None))
        except BaseException as error:
            ready.put((_END, error))

    def consume() -> Iterator[T]:
        while (entry := ready.get())[0] is not _END:
            yield entry[0]
        if entry[1] is not None:
            raise entry[1]

    producer = threading.Thread(target=produce, name="asrtrain-loader", daemon=True)
    producer.start()
    try:
        yield consume()
    finally:
        closed.set()
        while producer.is_alive():
            with suppress(queue.Empty):  # frees a producer that waits for room
                ready.get_nowait()
            producer.join(0.005)
