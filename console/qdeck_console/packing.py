"""The part of msgpack that the q-commands speak: nil, booleans, counts, text, bytes, lists, maps.

Importing the msgpack package alone would add half to the time that qsub takes.
"""

lazy from typing import Any

_CONSTANTS = {0xC0: None, 0xC2: False, 0xC3: True}
# The first byte of a value gives its kind, and the width of the size or number that follows.
_HEADS: dict[int, tuple[type, int]] = {
    0xC4: (bytes, 1), 0xC5: (bytes, 2), 0xC6: (bytes, 4),
    0xCC: (int, 1), 0xCD: (int, 2), 0xCE: (int, 4), 0xCF: (int, 8),
    0xD9: (str, 1), 0xDA: (str, 2), 0xDB: (str, 4),
    0xDC: (list, 2), 0xDD: (list, 4), 0xDE: (dict, 2), 0xDF: (dict, 4),
}  # fmt: skip


def pack(value: object) -> bytes:
    """Always in the widest form, which every reader accepts."""
    if value is None or isinstance(value, bool):
        return b"\xc0" if value is None else b"\xc3" if value else b"\xc2"
    if isinstance(value, int):
        return b"\xcf" + value.to_bytes(8)
    if isinstance(value, str):
        text = value.encode(errors="surrogateescape")
        return b"\xdb" + len(text).to_bytes(4) + text
    if isinstance(value, bytes):
        return b"\xc6" + len(value).to_bytes(4) + value
    if isinstance(value, dict):
        pairs = [pack(key) + pack(item) for key, item in value.items()]
        return b"\xdf" + len(value).to_bytes(4) + b"".join(pairs)
    assert isinstance(value, list | tuple)
    return b"\xdd" + len(value).to_bytes(4) + b"".join(map(pack, value))


def unpack(data: bytes) -> Any:
    return _value(data, 0)[0]


def _value(data: bytes, at: int) -> tuple[Any, int]:
    head, at = data[at], at + 1
    kind: type
    if head < 0x80:
        return head, at
    if head in _CONSTANTS:
        return _CONSTANTS[head], at
    if head < 0xA0:
        kind, size = dict if head < 0x90 else list, head & 0x0F
    elif head < 0xC0:
        kind, size = str, head & 0x1F
    else:
        kind, width = _HEADS[head]
        size, at = int.from_bytes(data[at : at + width]), at + width
    if kind is int:
        return size, at
    if kind is bytes:
        return data[at : at + size], at + size
    if kind is str:
        return data[at : at + size].decode(errors="surrogateescape"), at + size
    items = []
    for _ in range(size * 2 if kind is dict else size):
        item, at = _value(data, at)
        items.append(item)
    return dict(zip(items[::2], items[1::2], strict=True)) if kind is dict else items, at
