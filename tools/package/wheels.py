"""The last steps of making a wheel: crediting the others' code in it, checking its tag, and packing it."""

import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import licenses
from libraries import READELF, binaries_in, output_of

OLDEST_GLIBC = (2, 28)
PLATFORM = "manylinux_{}_{}_x86_64".format(*OLDEST_GLIBC)
#: What a wheel of that platform may take from the system, as far as Tenon has a use for it.
SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s)\.so|ld-linux")


def credit(libraries: list[str], compiled_in: Sequence[str], environment: Path, metadata: Path) -> None:
    """Adds the licences of the libraries, and of what is compiled in, to the wheel's own."""
    folder = metadata / "licenses"
    if missing := licenses.gather(libraries, environment, folder / "bundled", compiled_in):
        sys.exit(f"error: {licenses.complaint(missing, environment)}")
    texts = sorted(file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    fields, own = metadata / "METADATA", "License-File: LICENSE\n"
    listed = "".join(f"License-File: {text}\n" for text in texts)
    fields.write_text(fields.read_text("utf-8").replace(own, listed, 1), "utf-8")


def require_platform(contents: Path) -> None:
    binaries = binaries_in(contents)
    own = {binary.name for binary in binaries}
    for binary in binaries:
        needs = output_of("patchelf", "--print-needed", binary).split()
        excess = [name for name in needs if name not in own and not SYSTEM_LIBRARY.match(name)]
        for minor in re.findall(r"Name: GLIBC_2\.(\d+)\S*\s+Flags", output_of(READELF, "--version-info", binary)):
            excess += [f"glibc 2.{minor}"] if (2, int(minor)) > OLDEST_GLIBC else []
        if excess:
            sys.exit(f"error: {binary.name} needs {', '.join(excess)}, which {PLATFORM} does not promise")


def pack(contents: Path, folder: Path) -> Path:
    """Takes an unpacked wheel whose tag says linux_x86_64."""
    require_platform(contents)
    (tags,) = contents.glob("*.dist-info/WHEEL")
    tags.write_text(tags.read_text().replace("linux_x86_64", PLATFORM))
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        output_of(sys.executable, "-m", "wheel", "pack", "--dest-dir", scratch, contents)
        (wheel,) = Path(scratch).iterdir()
        return wheel.replace(folder / wheel.name)
