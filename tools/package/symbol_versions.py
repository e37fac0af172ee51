"""Renames the symbol versions of private libraries, in an ELF file for x86-64.

A private libstdc++ whose versions are still called GLIBCXX_3.4.30 looks to auditwheel, and to other packagers' tools,
like a need for a new one on the system. Lower case gives a name of the same length, so nothing in the file moves.
"""

import mmap
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

_DEFINITIONS, _NEEDS = 0x6FFFFFFD, 0x6FFFFFFE


class _Version(NamedTuple):
    """Positions in the file."""

    name: int
    hash: int
    #: The name of the library that has to define it. None if this file does.
    library: int | None


def _elf_hash(name: bytes) -> int:
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ (value & 0xF0000000) >> 24) & 0x0FFFFFFF
    return value


def _chain(image: mmap.mmap, position: int, layout: str) -> Iterator[tuple[int, ...]]:
    """The position and fields of each record. Its last field is the distance to the next."""
    while True:
        *fields, distance = struct.unpack_from(layout, image, position)
        yield position, *fields
        if distance == 0:
            return
        position += distance


def _versions(image: mmap.mmap) -> Iterator[_Version]:
    table, size, count = struct.unpack_from("<Q10xHH", image, 0x28)
    sections = [struct.unpack_from("<4xI16xQ8xI", image, table + index * size) for index in range(count)]
    for kind, start, link in sections:
        if kind == _DEFINITIONS:
            for position, first_name in _chain(image, start, "<12xII"):
                (name,) = struct.unpack_from("<I", image, position + first_name)
                yield _Version(sections[link][1] + name, position + 8, None)
        elif kind == _NEEDS:
            for position, library, first_version in _chain(image, start, "<4xIII"):
                for version, name in _chain(image, position + first_version, "<8xII"):
                    yield _Version(sections[link][1] + name, version, sections[link][1] + library)


def rename_versions(image: mmap.mmap, is_private: Callable[[str | None], bool]) -> bool:
    """Returns whether anything has changed. `is_private` is asked about a library, and with None about the file."""

    def text_at(position: int) -> bytes:
        return image[position : image.find(b"\0", position)]

    renamed = [
        (version, text_at(version.name).lower())
        for version in _versions(image)
        if is_private(None if version.library is None else text_at(version.library).decode())
        and text_at(version.name) != text_at(version.name).lower()
    ]
    for version, name in renamed:
        image[version.name : version.name + len(name)] = name
        struct.pack_into("<I", image, version.hash, _elf_hash(name))
    return bool(renamed)
