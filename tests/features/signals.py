"""Synthetic audio, and data dirs made of it."""

import numpy as np
import soundfile


def vowel(seconds=0.3, rate=16000, pitch=120):
    """A gliding, swelling buzz over noise and a DC offset, after a little digital silence."""
    time = np.arange(round(seconds * rate)) / rate
    phase = 2 * np.pi * pitch * (time + 0.4 * time**2)
    buzz = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 20))
    noise = np.random.RandomState(pitch).uniform(-1, 1, len(time))  # this stream never changes
    samples = 4000 * np.sin(9 * time) * buzz + 300 * noise + 50
    return np.where(time < 0.04, 0, np.round(samples)).astype(np.int16)


def make_data_dir(directory, recordings):
    """`recordings` maps ids such as speaker-1 to (samples, rate), or to the bytes of a file."""
    directory.mkdir(parents=True)
    audio = directory.with_name(f"{directory.name} audio")
    audio.mkdir()
    for key, content in recordings.items():
        if isinstance(content, bytes):
            (audio / f"{key}.wav").write_bytes(content)
        else:
            soundfile.write(audio / f"{key}.wav", *content)
    keys = sorted(recordings)
    (directory / "wav.scp").write_text("".join(f"{key} {audio / key}.wav\n" for key in keys))
    (directory / "utt2spk").write_text("".join(f"{key} {key.split('-')[0]}\n" for key in keys))
    return directory
