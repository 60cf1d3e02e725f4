"""Loads fat binaries and runs their kernels, thread by thread. cudart.c calls this."""

import ctypes
import functools
import itertools
import re
import struct
from collections.abc import Iterator

from cubin import Cubin, Section
from machine import (
    BARRIER,
    EXIT,
    INSTRUCTION_SIZE,
    LOCAL_WINDOW,
    SHARED_WINDOW,
    STACK_TOP,
    Bank,
    Fault,
    Memory,
    Thread,
    fresh_registers,
    poisoned,
)
from sass import Step, compile_instruction

EIATTR_FRAME_SIZE = 0x11
EIATTR_MIN_STACK_SIZE = 0x12
EIATTR_KPARAM_INFO = 0x17
EIATTR_REGCOUNT = 0x2F
DEFAULT_STACK_SIZE = 1024
# The bank of `__constant__` variables.
VARIABLES_BANK = 3
# In constant bank 0.
VARIABLES_ADDRESS_OFFSET = 0x50
ARGUMENTS_OFFSET = 0x160
ARGUMENTS_SIZE = 0x1000

Triple = tuple[int, int, int]  # x, y and z

cubins: list[Cubin] = []
registered: dict[int, tuple[Cubin, str]] = {}  # by host address


def load(fat_binary: int) -> int:
    """Loads the first cubin of an uncompressed fat binary, and gives its handle."""
    header_size, size = struct.unpack("<6xHQ", ctypes.string_at(fat_binary, 16))
    entries = ctypes.string_at(fat_binary + header_size, size)
    cubins.append(Cubin(entries[entries.index(b"\x7fELF") :]))
    return len(cubins)


def register(handle: int, host: int, name: str) -> None:
    registered[host] = cubins[handle - 1], name


def variable_address(host: int) -> int:
    cubin, name = registered[host]
    return cubin.definition(name).address


def launch(host: int, grid: Triple, block: Triple, arguments: int, dynamic_shared: int) -> None:
    kernel = Kernel(*registered[host])
    parameters = kernel.parameters(grid, block, arguments)
    banks = kernel.banks() | {0: Bank(ctypes.addressof(parameters), len(parameters))}
    for block_index in positions(grid):
        shared = poisoned(kernel.shared_size + dynamic_shared)
        running = []
        for thread_index in positions(block):
            special = dict(zip(("SR_TID.X", "SR_TID.Y", "SR_TID.Z"), thread_index))
            special.update(zip(("SR_CTAID.X", "SR_CTAID.Y", "SR_CTAID.Z"), block_index))
            running.append(kernel.run(Thread(banks, shared, kernel.stack_size, special)))
        while running:
            running = [thread for thread in running if next(thread, EXIT) == BARRIER]


def positions(size: Triple) -> Iterator[Triple]:
    for z, y, x in itertools.product(*map(range, reversed(size))):
        yield x, y, z


@functools.cache
def decode(cubin: Cubin, address: int) -> tuple[Step, int]:
    """The instruction's function, and the highest register that it names."""
    text = cubin.instruction(address)
    return compile_instruction(text), max(map(int, re.findall(r"\bR(\d+)", text)), default=0)


class Kernel:
    """A kernel, and the resources that it declares."""

    def __init__(self, cubin: Cubin, name: str) -> None:
        self.cubin = cubin
        self.symbol = cubin.definition(name)
        # By KIND: the cubin's .nv.KIND sections, and over those the kernel's .nv.KIND.NAME ones.
        self.sections: dict[str, Section] = {}
        for section in cubin.sections:
            if match := re.fullmatch(r"\.nv\.([^.]+)(\..+)?", section.name):
                if not match[2]:
                    self.sections.setdefault(match[1], section)
                elif match[2].endswith(name) and section.info == self.symbol.section:
                    self.sections[match[1]] = section
        self.shared_size = len(self.sections["shared"].data) if "shared" in self.sections else 0
        self.register_count = self.attribute(EIATTR_REGCOUNT)
        # Recursion makes the size unknown, which is written as all ones.
        self.stack_size = min(self.attribute(EIATTR_MIN_STACK_SIZE), STACK_TOP - 4)
        # In whole-program code it is left out instead, and the driver's default has to do.
        if self.stack_size < self.largest_embedded_frame():
            self.stack_size = DEFAULT_STACK_SIZE

    def attribute(self, wanted: int) -> int:
        """The kernel's value in the cubin's own .nv.info, or 0."""
        found = 0
        for kind, payload in self.cubin.section(".nv.info").attributes():
            if kind == wanted:
                symbol, value = struct.unpack("<II", payload)
                if symbol == self.symbol.index_in_table:
                    found = value
        return found

    def largest_embedded_frame(self) -> int:
        """Whole-program code has a copy of each function inside each kernel that calls it."""
        largest = 0
        for kind, payload in self.cubin.section(".nv.info").attributes():
            if kind == EIATTR_FRAME_SIZE:
                index, size = struct.unpack("<II", payload)
                function = self.cubin.symbols[index]
                if function is not self.symbol and function.section == self.symbol.section:
                    largest = max(largest, size)
        return largest

    def banks(self) -> dict[int, Bank]:
        return {
            int(kind.removeprefix("constant")): Bank(section.address, len(section.data))
            for kind, section in self.sections.items()
            if kind.startswith("constant")
        }

    def parameters(self, grid: Triple, block: Triple, arguments: int) -> Memory:
        """Constant bank 0: sizes, windows and the stack pointer, then the arguments."""
        bank = ctypes.create_string_buffer(ARGUMENTS_OFFSET + ARGUMENTS_SIZE)
        struct.pack_into("<6IQQI", bank, 0, *block, *grid, SHARED_WINDOW, LOCAL_WINDOW, STACK_TOP)
        if variables := self.banks().get(VARIABLES_BANK):
            struct.pack_into("<Q", bank, VARIABLES_ADDRESS_OFFSET, variables.address)
        for kind, payload in self.sections["info"].attributes():
            if kind == EIATTR_KPARAM_INFO:
                ordinal, offset, flags = struct.unpack("<4xHHI", payload)
                argument = ctypes.c_uint64.from_address(arguments + 8 * ordinal).value
                size = flags >> 18
                ctypes.memmove(ctypes.addressof(bank) + ARGUMENTS_OFFSET + offset, argument, size)
        return bank

    def run(self, thread: Thread) -> Iterator[int]:
        """Runs one thread, and yields at each barrier."""
        registers, address = fresh_registers(), self.symbol.address
        while True:
            step, highest = decode(self.cubin, address)
            if highest >= self.register_count:
                raise Fault(f"R{highest} is used, but the kernel declares {self.register_count}")
            outcome = step(registers, thread)
            if outcome is None:
                address += INSTRUCTION_SIZE
            elif outcome == BARRIER:
                yield BARRIER
                address += INSTRUCTION_SIZE
            elif outcome == EXIT:
                return
            else:
                address = outcome
