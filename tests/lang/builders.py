"""Small inputs, and an ARPA scorer that shares no code with the product."""

import math


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def data_dir(path, *transcripts):
    keys = [f"s-{number:03}" for number in range(len(transcripts))]
    write(path / "text", "".join(f"{k} {t}\n" for k, t in zip(keys, transcripts, strict=True)))
    write(path / "utt2spk", "".join(f"{key} s\n" for key in keys))
    return path


def arpa_text(ngrams):
    """From {words: (log10 probability, log10 back-off weight)}."""
    orders = range(1, max(map(len, ngrams)) + 1)
    sections = [[words for words in ngrams if len(words) == order] for order in orders]
    lines = ["\\data\\", *(f"ngram {n}={len(rows)}" for n, rows in enumerate(sections, 1))]
    for order, rows in enumerate(sections, 1):
        lines += ["", f"\\{order}-grams:"]
        for words in rows:
            backoff = f"\t{ngrams[words][1]}" if order < len(sections) else ""
            lines.append(f"{ngrams[words][0]}\t{' '.join(words)}{backoff}")
    return "\n".join([*lines, "", "\\end\\", ""])


def random_ngrams(rng, words, order, pruned=False):
    """A model that need not sum to 1. If `pruned`, an n-gram's history may be absent."""

    def weights():
        return round(rng.uniform(-3, -0.1), 4), round(rng.uniform(-1, 0.2), 4)

    ngrams = {(word,): weights() for word in [*words, "</s>"]}
    ngrams[("<s>",)] = -99, weights()[1]
    for length in range(2, order + 1):
        histories = [each for each in ngrams if len(each) == length - 1 and each[-1] != "</s>"]
        for _ in range(3 * len(words)):
            history = tuple(rng.choices(words, k=length - 1)) if pruned else rng.choice(histories)
            ngrams[(*history, rng.choice([*words, "</s>"]))] = weights()
    return ngrams


def log_prob(ngrams, words):
    """The natural log probability of the last word, by the definition of the format."""
    if words in ngrams:
        return ngrams[words][0] * math.log(10)
    return ngrams.get(words[:-1], (0, 0))[1] * math.log(10) + log_prob(ngrams, words[1:])


def damaged(rng, data):
    """Bytes that are cut, altered, doubled or missing somewhere."""
    start = rng.randrange(len(data))
    end = start + rng.randrange(1, 12)
    junk = rng.choice(
        [b"nan", b"-inf", b"1e999", b"\\", b"\n", b"\t", b"#", b"\xff", b" 0 ", b"9" * 40]
    )
    middle = rng.choice([b"", junk, data[start:end] * 2, rng.randbytes(3)])
    return data[:start] if rng.random() < 0.15 else data[:start] + middle + data[end:]
