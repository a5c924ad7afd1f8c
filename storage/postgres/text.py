"""PostgreSQL's text cannot hold NUL, and a caller's can. The escape is part of the stored format."""


def escape(text: str) -> str:
    return text.replace("\x01", "\x01\x02").replace("\x00", "\x01\x03")


def unescape(text: str) -> str:
    return text.replace("\x01\x03", "\x00").replace("\x01\x02", "\x01")
