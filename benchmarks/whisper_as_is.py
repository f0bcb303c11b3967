"""The WER and time of Whisper as it comes, decoded greedily, on a data dir of short utterances.

    python benchmarks/whisper_as_is.py DATA [--model NAME] [--language NAME]

It may not write digits, so that it spells numbers out as the transcripts do.
"""

import argparse
import time
from pathlib import Path

import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor, logging

from asrtrain.corpus.audio import INT16_SCALE, read_audio
from asrtrain.corpus.data_dir import DataDir
from asrtrain.corpus.normalise import normalise
from asrtrain.nnet.device import has_fast_bfloat16
from asrtrain.scoring.errors import ErrorCounts, count_errors

RATE, BATCH = 16000, 10
TOKENS_A_SECOND = 8  # far more than speech holds, so this only ends a loop


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="openai/whisper-small")
    parser.add_argument("--language", default="english")
    arguments = parser.parse_args()
    logging.set_verbosity_error()
    dtype = torch.bfloat16 if has_fast_bfloat16(torch.device("cpu")) else torch.float32
    processor = WhisperProcessor.from_pretrained(arguments.model)
    model = WhisperForConditionalGeneration.from_pretrained(arguments.model, dtype=dtype)
    vocabulary = processor.tokenizer.get_vocab()
    digits = [n for token, n in vocabulary.items() if set(token) & set("0123456789")]
    suppressed = [*model.generation_config.suppress_tokens, *digits]

    data, total, started = DataDir.load(arguments.data), ErrorCounts(), time.process_time()
    utterances = list(data.utterances.values())
    for first in range(0, len(utterances), BATCH):
        batch = utterances[first : first + BATCH]
        audio = [
            read_audio(data.recordings[utt.recording], RATE, utt.start, utt.end)[0] / INT16_SCALE
            for utt in batch
        ]
        tokens = model.generate(
            processor(audio, sampling_rate=RATE, return_tensors="pt").input_features.to(dtype),
            language=arguments.language,
            suppress_tokens=suppressed,
            max_new_tokens=10 + TOKENS_A_SECOND * max(map(len, audio)) // RATE,
        )
        texts = processor.batch_decode(tokens, skip_special_tokens=True)
        for utt, text in zip(batch, texts, strict=True):
            total += count_errors(utt.words or (), normalise(text, data.case).split())
    print(f"WER {100 * total.rate:.2f}% in {time.process_time() - started:.0f} CPU seconds")


if __name__ == "__main__":
    main()
