"""Tenon's CUDA backend. There is nothing to call here: list `cuda` among the backends."""

import os
import sys
from pathlib import Path

#: The entry points name it.
FOLDER = Path(__file__).parent


def _announce_nvidia_folders() -> None:
    """The backend finds NVIDIA's wheels beside this one by itself, but not those that an environment inherits.

    They go in a variable, so that nothing is loaded until the backend is named, and the `tenon` program has them too.
    """
    folders = [folder for top in sys.path for folder in sorted(Path(top).absolute().glob("nvidia/cu*/lib"))]
    if any(folder.parents[2] != FOLDER.parent for folder in folders):
        os.environ["TENON_NVIDIA_FOLDERS"] = ":".join(map(str, folders))
    else:
        os.environ.pop("TENON_NVIDIA_FOLDERS", None)


_announce_nvidia_folders()
