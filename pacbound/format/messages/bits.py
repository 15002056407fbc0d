"""Reading a message: exponential-Golomb codes, which have no largest value. Bits are strings of 0 and 1."""

import base64
import binascii
import hashlib

from pacbound.format.support.errors import InputError


class MessageError(InputError):
    """Bits that name no classifier."""


class Reader:
    def __init__(self, bits: str) -> None:
        self._bits = bits
        self.position = 0

    def fixed(self, width: int) -> int:
        if self.position + width > len(self._bits):
            raise MessageError("The message ends too early.")
        self.position += width
        return int("0" + self._bits[self.position - width : self.position], 2)

    def natural(self, order: int = 0, limit: int = 1 << 60, what: str = "number") -> int:
        zeros = self._bits.find("1", self.position, self.position + 48) - self.position
        if zeros < 0:
            raise MessageError("The message ends too early, or holds an absurdly large number.")
        self.position += zeros
        if (value := self.fixed(zeros + 1 + order) - (1 << order)) > limit:
            raise MessageError(f"The message's {what} is over its limit.")
        return value

    def rest(self) -> str:
        return self._bits[self.position :]


def to_bytes(bits: str, multiple: int = 1) -> bytes:
    """Pad with zeros to a multiple of so many bytes."""
    padded = bits + "0" * (-len(bits) % (8 * multiple))
    return int("0" + padded, 2).to_bytes(len(padded) // 8, "big")


def from_bytes(raw: bytes) -> str:
    return "".join(f"{byte:08b}" for byte in raw)


def from_base64(text: str, length: int) -> str:
    """Only the first `length` bits are returned, so nothing beyond them can reach the classifier."""
    try:
        bits = from_bytes(base64.b64decode(text, validate=True))
    except (binascii.Error, ValueError) as error:
        raise MessageError("The message is not base64.") from error
    if not 0 <= len(bits) - length < 8 or "1" in bits[length:]:
        raise MessageError(f"The message is not {length} bits long, as the certificate says it is.")
    return bits[:length]


def checksum(bits: str) -> str:
    return hashlib.sha256(bits.encode()).hexdigest()
