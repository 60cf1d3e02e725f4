"""Turns nvdisasm's operands into Python expressions.

In those, `r` is the list of registers and `thread` is the Thread. A `word` parameter picks a word
of a wider operand.
"""

import re

from machine import DISCARDED, MASK, REGISTER_FILES

FIXED_REGISTERS = {"RZ": "0", "URZ": "0", "PT": "1", "UPT": "1"}


def is_predicate(operand: str) -> bool:
    return re.fullmatch(r"!?U?P[\dT]", operand) is not None


def place(operand: str, word: int = 0) -> str:
    """A register, to be assigned to."""
    if match := re.fullmatch(r"(U?[RP])(\d+)", operand):
        return f"r[{REGISTER_FILES[match[1]] + int(match[2]) + word}]"
    if operand not in FIXED_REGISTERS:
        raise NotImplementedError(operand)
    return f"r[{DISCARDED}]"


def value(operand: str, word: int = 0) -> str:
    """An unsigned word. A negated 0 is 2**32, which gives a subtraction its carry."""
    if operand.startswith("!"):
        return f"(1 - {value(operand[1:])})"
    if operand.startswith("~"):
        return f"({value(operand[1:])} ^ MASK)"
    if re.fullmatch(r"-?(0x\w+|\d+)", operand):
        return str(int(operand, 0) >> 32 * word & MASK)
    if operand.startswith("-"):
        return f"(({value(operand[1:])} ^ MASK) + 1)"
    if match := re.fullmatch(r"c\[(\w+)\]\[(.*)\]", operand):
        return f"thread.constant({match[1]}, ({address(match[2])}) + {4 * word})"
    return FIXED_REGISTERS.get(operand) or place(operand, word)


def real(operand: str) -> str:
    """A float in a register or in constant memory."""
    if operand.startswith("-"):
        return f"(-{real(operand[1:])})"
    if operand[0].isdigit():
        raise NotImplementedError(operand)
    return f"as_float({value(operand)})"


def wide(operand: str) -> str:
    """A pair of words."""
    return f"({value(operand)} | {value(operand, 1)} << 32)"


def address(operand: str) -> str:
    """A sum such as `[R2.64+0x10]`, `[R0.X4+UR4]` or `[R3.U32+UR6]`."""

    def term(text: str) -> str:
        register, _, suffix = text.partition(".")
        if suffix.startswith("X"):
            return f"{value(register)} * {int(suffix[1:])}"
        if suffix == "64" or (register.startswith("UR") and ".U32" in operand):
            return wide(register)
        if text[0] in "-0":
            return text
        return value(text.removesuffix(".U32"))

    return " + ".join(map(term, operand.strip("[]").split("+")))
