"""Real text that every Python installation has."""

import re
from pydoc_data.topics import topics


def prose() -> list[str]:
    """The paragraphs of Python's language reference that are mostly words."""
    blocks = (" ".join(block.split()) for text in topics.values() for block in text.split("\n\n"))
    wordy = (b for b in blocks if len(b) > 80 and len(re.findall("[a-z ]", b)) > 0.93 * len(b))
    return list(dict.fromkeys(wordy))
