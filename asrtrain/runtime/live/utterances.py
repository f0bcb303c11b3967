"""What a stream needs of a way to turn its speech into utterances."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from asrtrain.decoder.word_times import TimedWord
from asrtrain.runtime.live.gate import Hop

Words = tuple[TimedWord, ...]


class UtteranceDecoder(ABC):
    """Each method yields the words of the utterances that it ends, which may be none."""

    partial: Words = ()  # of the utterance that goes on

    @abstractmethod
    def accept(self, hop: Hop) -> Iterator[Words]:
        """A hop near speech. Those that were left out before it were reported to `pause`."""

    @abstractmethod
    def pause(self, until: float) -> Iterator[Words]:
        """There is no speech from the last hop up to this time."""

    @abstractmethod
    def finish(self) -> Iterator[Words]: ...
