"""The bytes and the text of a file."""

import gzip
import io
import unicodedata
import zlib
from pathlib import Path

import webencodings

from rcf_torch._runtime.errors import UserError, check

MOST_BYTES = 1 << 31


def read_bytes(path: Path) -> bytes:
    """The content of a file, unpacked if its name ends in .gz."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            pieces, size = [], 0
            while size <= MOST_BYTES and (piece := file.read(1 << 24)):
                pieces.append(piece)
                size += len(piece)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}") from error
    check(size <= MOST_BYTES, f"{path} holds more than {MOST_BYTES >> 30} GB, which is the limit")
    return b"".join(pieces)


def read_text(path: Path, encoding: str) -> str:
    return decoded(path, read_bytes(path), encoding)


def decoded(path: Path, content: bytes, encoding: str) -> str:
    """With plain line ends, and accents in one form. A byte-order mark overrules `encoding`."""
    try:
        text: str = webencodings.decode(content, encoding, errors="strict")[0]
    except LookupError as error:
        raise UserError(f"there is no encoding {encoding!r}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{path}, line {line}: this is not {encoding} text. Save it as UTF-8 CSV, or give its "
            "encoding, such as windows-1252"
        ) from error
    check("\0" not in text, f"{path} is not {encoding} text: save it as UTF-8 CSV")
    text = unicodedata.normalize("NFC", text)
    return io.StringIO(text, newline=None).read() if "\r" in text else text
