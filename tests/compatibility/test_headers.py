"""Today's C headers only add to those of release 1.0, and every number in them is pinned."""

import re
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
RELEASED = Path(__file__).parent / "sdk-1.0"
API = ROOT / "backend_api/include"
PINS = ROOT / "tests/loader"
FIXED_STRUCTS = {"tenon_error", "tenon_handshake", "tenon_string"}


def code_of(files):
    """Their text, with no comments and with each directive on one line."""
    text = "\n".join(file.read_text() for file in sorted(files)).replace("\\\n", " ")
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", text, flags=re.S)


def squeezed(text):
    return re.sub(r" ?([^\w ]) ?", r"\1", " ".join(text.split()))


@dataclass
class Abi:
    #: Each struct's slots in order, with their declarations.
    structs: dict
    #: Enumerators and macros, with their values.
    constants: dict
    #: The typedefs of other things than struct bodies, and the entry point.
    declarations: set

    @classmethod
    def of(cls, code):
        structs = {}
        for name, body in re.findall(r"struct (\w+) \{(.*?)\}", code, re.S):
            slots = [squeezed(slot) for slot in body.split(";")[:-1]]
            structs[name] = {re.search(r"(?<=\(\*)\w+|\w+(?=(\[.*\])?$)", slot)[0]: slot for slot in slots}
        constants = dict(re.findall(r"^#define (\w+) +(\S.*?) *$", code, re.M))
        for body in re.findall(r"enum(?: \w+)? \{(.*?)\}", code, re.S):
            constants |= {name: value for name, _, value in (squeezed(item).partition("=") for item in body.split(","))}
        declarations = re.findall(r"^(?:typedef|__attribute__)[^{;]*;", code, re.M)
        return cls(structs, constants, set(map(squeezed, declarations)))


TODAY_CODE = code_of(API.glob("tenon/abi/*.h"))
TODAY = Abi.of(TODAY_CODE)
THEN = Abi.of(code_of(RELEASED.glob("include/tenon/abi/*.h")))
PINNED = code_of([PINS / "abi_layout.c", PINS / "abi_values.c"])
OFFSETS = {(table, slot): int(at) for table, slot, at in re.findall(r"^PIN\((\w+), (\w+), (\d+)\)", PINNED, re.M)}


def unpinned(abi):
    sized = re.findall(r"^PIN_(?:TABLE|FIXED)\((\w+),", PINNED, re.M)
    valued = [*re.findall(r"^PIN_(?:VALUE|TEXT)\((\w+),", PINNED, re.M), "TENON_ABI_MINOR"]
    slots = [(name, slot) for name, slots in abi.structs.items() for slot in slots if slot != "size"]
    return [
        *(name for name in abi.structs if name not in sized),
        *(".".join(slot) for slot in slots if slot not in OFFSETS),
        *(name for name in abi.constants if name not in valued),
    ]


def breaks(abi):
    """What a plugin of release 1.0 relies on, and no longer finds."""
    found = sorted(THEN.declarations - abi.declarations)
    found += [name for name, value in THEN.constants.items() if abi.constants.get(name) != value]
    for name, old in THEN.structs.items():
        slots = list(abi.structs.get(name, {}).items())
        if slots[: len(old)] != list(old.items()) or (name in FIXED_STRUCTS and len(slots) > len(old)):
            found.append(name)
    return [name for name in found if name != "TENON_ABI_MINOR"]


def test_every_slot_size_and_constant_is_pinned():
    assert unpinned(TODAY) == []


def test_the_abi_has_only_grown():
    assert breaks(TODAY) == []


def test_a_new_slot_is_not_in_the_padding_of_an_old_table():
    for name, old in THEN.structs.items():
        old_size = max(OFFSETS.get((name, slot), 0) for slot in old) // 8 * 8 + 8
        assert [slot for slot in TODAY.structs[name] if slot not in old and OFFSETS[name, slot] < old_size] == []


def test_an_abi_that_has_grown_has_a_higher_minor_version():
    assert TODAY == THEN or int(TODAY.constants["TENON_ABI_MINOR"]) > int(THEN.constants["TENON_ABI_MINOR"])


@pytest.mark.parametrize(
    ("old", "new", "lacks_a_pin", "broken"),
    [
        ("\n} tenon_host;", "\n  void (*rest)(void);\n} tenon_host;", ["tenon_host.rest"], []),
        ("\n} tenon_string;", "\n  uint64_t hash;\n} tenon_string;", ["tenon_string.hash"], ["tenon_string"]),
        ("TENON_AT_LEAST = 2", "TENON_AT_LEAST = 2, TENON_UNEQUAL", ["TENON_UNEQUAL"], []),
        ("TENON_AT_LEAST = 2", "TENON_AT_LEAST = 3", [], ["TENON_AT_LEAST"]),
        ('"tenon.async"', '"tenon.later"', [], ["TENON_ASYNC_EXTENSION"]),
        ("uint32_t thread_count;", "uint64_t thread_count;", [], ["tenon_host"]),
        ("typedef int32_t tenon_dtype;", "typedef int8_t tenon_dtype;", [], ["typedef int32_t tenon_dtype;"]),
    ],
)
def test_a_change_to_a_header_is_noticed(old, new, lacks_a_pin, broken):
    changed = Abi.of(TODAY_CODE.replace(old, new))
    assert (unpinned(changed), breaks(changed)) == (lacks_a_pin, broken)


def test_tables_can_grow():
    growing = set(TODAY.structs) - FIXED_STRUCTS
    for name, slots in TODAY.structs.items():
        assert (next(iter(slots.values())) == "uint64_t size") == (name in growing), name
        for slot in slots.values():
            assert not growing & set(re.findall(r"(\w+) \w", slot)), f"{name} holds a table by value: {slot}"
            assert not re.search(r"\b(int|long|short|unsigned|size_t|bool|enum)\b", slot), f"{slot} has no fixed width"


def test_every_released_header_is_still_there():
    names = [file.relative_to(RELEASED / "include") for file in (RELEASED / "include").rglob("*.h*")]
    assert [name for name in names if not (API / name).is_file()] == []


def forms_of(catalogue):
    """Each operator's revision, and its signature and attributes."""
    rows = [re.split(r" *(?<!\\)\| *", line)[1:] for line in catalogue.read_text().splitlines() if line.startswith("|")]
    return {row[0]: (int(row[1]), row[2:4]) for row in rows if row[1].isdigit()}


def test_an_operator_changes_its_form_only_with_its_revision():
    today = forms_of(ROOT / "backend_api/catalogue.md")
    for name, (revision, form) in forms_of(RELEASED / "catalogue.md").items():
        assert today[name] == (revision, form) or today[name][0] > revision, name
