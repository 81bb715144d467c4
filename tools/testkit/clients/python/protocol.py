"""Values of the protocol that both roles use."""

import base64
from typing import Any, Protocol

Json = Any
TIMEOUT_S = 60


class Role(Protocol):
    def call(self, op: str, args: Json) -> Json: ...


def decode(text: str | None) -> bytes | None:
    return None if text is None else base64.b64decode(text)


def encode(data: bytes | None) -> str | None:
    return None if data is None else base64.b64encode(data).decode()
