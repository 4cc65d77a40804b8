"""Decoding of text files."""

from eafl_des.model.errors import InputError


def decode_text(content: bytes) -> str:
    """Decode UTF-8, with or without a byte order mark, and normalize line endings to line feeds."""
    remedy = 'save it as UTF-8 (in a spreadsheet: "CSV UTF-8")'
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not UTF-8 text; {remedy}") from None
    if "\0" in text:
        raise InputError(f"this is not UTF-8 text; {remedy}")
    return text.replace("\r\n", "\n").replace("\r", "\n")
