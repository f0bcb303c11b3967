"""Phrases for messages."""


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Such as "1 speaker" or "2 speakers"."""
    return f"{number} {noun if number == 1 else plural or noun + 's'}"
