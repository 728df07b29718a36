"""Typed values to msgpack and back, for the wire and the store.

msgspec checks the types; msgpack makes the bytes, because it can carry text that is not UTF-8.
"""

from typing import Any

import msgpack
import msgspec

from qdeck_protocol.refusal import Fault, Refusal


def encode(value: object) -> bytes:
    plain = msgspec.to_builtins(value, builtin_types=(bytes,))
    # The buffer grows as needed; the default's quarter megabyte costs more than a small message.
    packed: bytes = msgpack.packb(plain, unicode_errors="surrogateescape", buf_size=512)  # type: ignore[call-arg]
    return packed


def decode(data: bytes, kind: Any) -> Any:
    try:
        plain = msgpack.unpackb(data, unicode_errors="surrogateescape", strict_map_key=False)
    except (ValueError, TypeError) as error:
        raise Refusal(Fault.BAD_MESSAGE, f"The message is not valid msgpack: {error!r}") from None
    return typed(plain, kind)


def typed(plain: object, kind: Any) -> Any:
    try:
        return msgspec.convert(plain, kind, builtin_types=(bytes,))
    except (ValueError, RecursionError) as error:
        raise Refusal(Fault.BAD_MESSAGE, f"The message is malformed: {error}.") from None
