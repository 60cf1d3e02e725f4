"""Loads a linked cubin: its data into the process's memory, and its code as nvdisasm's text."""

import ctypes
import re
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

from machine import MASK, Fault

SHT_RELA, SHT_NOBITS, SHT_REL = 4, 8, 9
SECTION_HEADER = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
ADDRESS_RELOCATIONS = (2, 4, 0x23)  # R_CUDA_64, R_CUDA_G64 and R_CUDA_FUNC_DESC_64
EIFMT_SVAL = 4  # the form of an attribute that has a payload
CODE_SECTION_SPACING = 1 << 24


class Section:
    def __init__(self, index: int, name: str, header: tuple[int, ...], file: bytes) -> None:
        _, self.type, _, _, offset, size, self.link, self.info, _, _ = header
        self.name = name
        self.data = bytes(size) if self.type == SHT_NOBITS else file[offset : offset + size]
        self.memory = ctypes.create_string_buffer(self.data, size + 16)
        self.is_code = name.startswith(".text.")
        # Code is never read as data, so its addresses are made up.
        self.address = ctypes.addressof(self.memory)
        if self.is_code:
            self.address = index * CODE_SECTION_SPACING

    def attributes(self) -> Iterator[tuple[int, bytes]]:
        """The kind and payload of each record of a .nv.info section that has one."""
        offset = 0
        while offset < len(self.data):
            form, kind, size = struct.unpack_from("<BBH", self.data, offset)
            offset += 4
            if form == EIFMT_SVAL:
                yield kind, self.data[offset : offset + size]
                offset += size


class Symbol(NamedTuple):
    index_in_table: int
    name: str
    section: int
    address: int


class Cubin:
    def __init__(self, file: bytes) -> None:
        self.sections = read_sections(file)
        self.symbols = self.read_symbols()
        self.code_relocations: dict[int, int] = {}  # by the instruction's address
        self.lines: dict[int, str] = {}
        self.labels: dict[str, int] = {}
        for section in self.sections:
            if section.type in (SHT_REL, SHT_RELA):
                self.relocate(section)
        self.disassemble(file)

    def section(self, name: str) -> Section:
        return next(section for section in self.sections if section.name == name)

    def definition(self, name: str) -> Symbol:
        found = [symbol for symbol in self.symbols if symbol.name == name and symbol.section]
        if len(found) != 1:
            raise Fault(f"{name} is registered, but defined {len(found)} times")
        return found[0]

    def instruction(self, address: int) -> str:
        """Its text, with numbers in place of symbols and labels."""
        if address not in self.lines:
            raise Fault(f"jump to {address:#x}")
        text = self.lines[address].replace(".reuse", "")
        if address in self.code_relocations:
            target = self.code_relocations[address]
            parts = {"32@lo": target & MASK, "32@hi": target >> 32, "`": target}
            symbolic = r"(32@lo|32@hi|`)\((\([^)]*\)|[^)]*)\)"
            text = re.sub(symbolic, lambda match: hex(parts[match[1]]), text)
        return re.sub(r"`\(([^)]*)\)", lambda match: hex(self.labels[match[1]]), text)

    def read_symbols(self) -> list[Symbol]:
        table = self.section(".symtab")
        names = self.sections[table.link].data
        symbols = []
        for index, (name, _, _, section, value, _) in enumerate(SYMBOL.iter_unpack(table.data)):
            address = self.sections[section].address + value if section else 0
            symbols.append(Symbol(index, string_at(names, name), section, address))
        return symbols

    def relocate(self, relocations: Section) -> None:
        """Applies those of data. Those of code are kept for `instruction`."""
        section = self.sections[relocations.info]
        if section.name.startswith((".debug", ".nv_debug")):
            return
        layout = "<QIIq" if relocations.type == SHT_RELA else "<QII"
        for offset, kind, symbol, *addend in struct.iter_unpack(layout, relocations.data):
            target = self.symbols[symbol].address + sum(addend)
            if section.is_code:
                self.code_relocations[section.address + offset] = target
            elif kind in ADDRESS_RELOCATIONS:
                ctypes.c_uint64.from_address(section.address + offset).value += target
            else:
                raise Fault(f"relocation {kind} in {section.name}")

    def disassemble(self, file: bytes) -> None:
        with tempfile.NamedTemporaryFile() as copy:
            copy.write(file)
            copy.flush()
            listing = subprocess.check_output(["nvdisasm", "-c", copy.name], text=True)
        # By order, since the sections of static functions can share a name.
        code_sections = (section for section in self.sections if section.is_code)
        pending_labels = []
        for line in listing.splitlines():
            if match := re.match(r"\s*\.section\s+([^,]+)", line):
                section = next(code_sections)
                if not match[1].startswith(section.name):
                    raise Fault(f"nvdisasm lists {match[1]} in place of {section.name}")
            elif match := re.match(r"(\S+):", line):
                pending_labels.append(match[1])
            elif match := re.match(r"\s*/\*(\w+)\*/\s*(.*?)\s*;", line):
                address = section.address + int(match[1], 16)
                self.lines[address] = match[2]
                self.labels.update(dict.fromkeys(pending_labels, address))
                pending_labels.clear()


def read_sections(file: bytes) -> list[Section]:
    table, count, names_index = struct.unpack_from("<40xQ12xHH", file)
    headers = list(SECTION_HEADER.iter_unpack(file[table : table + count * SECTION_HEADER.size]))
    names = Section(names_index, "", headers[names_index], file).data
    return [
        Section(index, string_at(names, header[0]), header, file)
        for index, header in enumerate(headers)
    ]


def string_at(table: bytes, offset: int) -> str:
    return table[offset : table.index(b"\0", offset)].decode()
