"""Starts the `tenon` program that the package holds, with the plugins that other packages announce."""

import os
import sys

from . import prefix
from ._settings import plugin_folders


def main() -> None:
    if folders := plugin_folders():
        os.environ["TENON_PLUGIN_PATH"] = ":".join(folders)
    os.execv(prefix() / "bin/tenon", ["tenon", *sys.argv[1:]])


if __name__ == "__main__":
    main()
