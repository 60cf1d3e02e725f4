"""What the code of an instruction runs against: a thread's registers and memory.

NVIDIA documents neither its instructions nor its loader. All that is in this directory is inferred,
and held only against programs with known answers.
"""

import ctypes
import struct
from dataclasses import dataclass, field

MASK = 0xFFFFFFFF
POISON_WORD = 0xDEADBEEF
POISON_BYTE = b"\xa5"
INSTRUCTION_SIZE = 16

# Windows of 4 GiB in the generic address space.
SHARED_WINDOW = 0x200000000000
LOCAL_WINDOW = 0x300000000000
STACK_TOP = 1 << 15

# Where each file of registers starts in a thread's list. Writes to RZ and PT go to DISCARDED.
REGISTER_FILES = {"R": 0, "UR": 256, "P": 320, "UP": 328}
DISCARDED = 400

# What an instruction returns, other than None to go on or an address to jump.
EXIT = -1
BARRIER = -2

Memory = ctypes.Array[ctypes.c_char]


class Fault(Exception):
    """Stops the run."""


@dataclass
class Bank:
    """A bank of constant memory."""

    address: int
    size: int


@dataclass
class Thread:
    """A thread's view of memory, held to what its kernel declares."""

    banks: dict[int, Bank]
    shared: Memory
    stack_size: int
    special_registers: dict[str, int]
    local: Memory = field(default_factory=lambda: poisoned(STACK_TOP))

    def constant(self, number: int, offset: int) -> int:
        bank = self.banks[number]
        offset &= 0xFFFF
        if offset + 4 > bank.size:
            raise Fault(f"constant {number}:{offset:#x} is outside its bank")
        return ctypes.c_uint32.from_address(bank.address + offset).value

    def load(self, address: int, size: int, is_signed: bool) -> int:
        data = ctypes.string_at(self.host_address(address, size), size)
        return int.from_bytes(data, "little", signed=is_signed)

    def store(self, address: int, size: int, *words: int) -> None:
        data = struct.pack(f"<{len(words)}I", *words)
        ctypes.memmove(self.host_address(address, size), data, size)

    def host_address(self, address: int, size: int) -> int:
        """Where a generic address is. Global memory is the process's own."""
        window, offset = address & ~MASK, address & MASK
        if window == SHARED_WINDOW:
            name, memory, lowest = "shared", self.shared, 0
        elif window == LOCAL_WINDOW:
            name, memory, lowest = "local", self.local, STACK_TOP - self.stack_size
        else:
            return address
        if not lowest <= offset <= len(memory) - size:
            raise Fault(f"{name} byte {offset} is outside {lowest} to {len(memory)}")
        return ctypes.addressof(memory) + offset


def poisoned(size: int) -> Memory:
    return ctypes.create_string_buffer(POISON_BYTE * size, size)


def fresh_registers() -> list[int]:
    first_predicate = REGISTER_FILES["P"]
    return [POISON_WORD] * first_predicate + [0] * (DISCARDED + 1 - first_predicate)


def as_float(word: int) -> float:
    number: float = struct.unpack("<f", word.to_bytes(4, "little"))[0]
    return number


def float_bits(number: float) -> int:
    return int.from_bytes(bytes(ctypes.c_float(number)), "little")


def signed(word: int) -> int:
    return ((word & MASK) ^ (1 << 31)) - (1 << 31)


def permute(value: int, selectors: int) -> int:
    """PRMT: each nibble of `selectors` picks a byte of `value`, or with its top bit that byte's sign."""
    result = 0
    for position in range(4):
        selector = selectors >> 4 * position
        byte = value >> 8 * (selector & 7) & 0xFF
        if selector & 8:
            byte = 0xFF if byte & 0x80 else 0
        result |= byte << 8 * position
    return result
