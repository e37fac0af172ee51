"""Writes the C ABI as a later minor version might have it: every table that can grow is longer.

It is one header with the include guards of all, so a source that is given it first skips the real ones.
"""

import re
import sys
from pathlib import Path

FILLING = """
#define LATER_SLOTS .later = {UINT64_MAX, UINT64_MAX, UINT64_MAX},
#define LATER_FLAGS (UINT64_MAX << 48)
"""


def main():
    folder, output, dependencies = map(Path, sys.argv[1:])
    seen = set()

    def text_of(header):
        if header in seen:
            return ""
        seen.add(header)
        return re.sub(r'#include "(.*)"', lambda found: text_of(folder / found[1]), header.read_text())

    text = "".join(text_of(header) for header in sorted(folder.glob("tenon/abi/*.h")))
    text = re.sub(r"(\{\n  uint64_t size;\n.*?)^\}", r"\1  uint64_t later[3];\n}", text, flags=re.M | re.S)
    text = re.sub(r"(#define TENON_ABI_MINOR) (\d+)", r"\1 (\2 + 7)", text)
    output.write_text(text + FILLING)
    dependencies.write_text(f"{output}: " + " ".join(str(header).replace(" ", "\\ ") for header in sorted(seen)) + "\n")


if __name__ == "__main__":
    main()
