"""The usual names for the training, validation and test parts of a data set."""

import re

_WORDS = {
    "train": "train|training",
    "validation": "val|valid|validate|validation|dev|eval|evaluation",
    "test": "test|testing|holdout",
}
_PREFIX = r"(?:.*[\s_.-])?"
_SUFFIX = r"(?:[\s_.-]?(?:set|data|dataset|split|images?|imgs?|photos|\d+))*"


def split_named(name: str) -> str | None:
    """train, validation or test, for a name such as "Training", "val2017" or "seg_test"."""
    for split, words in _WORDS.items():
        if re.fullmatch(f"{_PREFIX}(?:{words}){_SUFFIX}", name, re.IGNORECASE):
            return split
    return None
