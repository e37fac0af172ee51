"""Makes an install self-contained: bundles the libraries that it needs with their licences, and relative run paths."""

import argparse
import sys
from pathlib import Path

import licenses
from libraries import binaries_in, bundle


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", type=Path, help="the prefix of the install")
    parser.add_argument("--environment", type=Path, required=True, help="the prefix of the toolchain")
    arguments = parser.parse_args()
    stage, environment = arguments.stage, arguments.environment
    folder = stage / "lib"

    # An app shares C++ types with libtenon, and so has to share its standard library. The others share only C.
    for_apps = [stage / "bin/tenon", (folder / "libtenon.so").resolve()]
    others = [(folder / "libtenon-app.so").resolve(), *binaries_in(folder / "tenon"), *binaries_in(stage / "python")]
    others += folder.glob("libtenon-onnxruntime.so")
    bundled = bundle(for_apps, environment / "lib", folder, private=False)
    bundled += bundle(others, environment / "lib", folder, private=True)
    if missing := licenses.gather(sorted(set(bundled)), environment, stage / "share/tenon/licenses/bundled"):
        print(f"warning: do not pass this install on: {licenses.complaint(missing, environment)}", file=sys.stderr)


if __name__ == "__main__":
    main()
