"""Python imports this as it starts, in each process under `python -m tenon.ort`, which has this folder on PYTHONPATH.

It loads Tenon only once the process imports onnxruntime.
"""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path


class _Redirect:
    """A finder and its loader. The import system gives whatever a loader has left in sys.modules."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        # The process may be another Python, which has no Tenon.
        if name != "onnxruntime" or importlib.util.find_spec("tenon") is None:
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: object) -> None:
        del sys.modules["onnxruntime"]
        importlib.import_module("tenon.ort").install()


def _run_hidden_sitecustomize() -> None:
    """The Python installation may have a module of this name, which this one has displaced."""
    sys.path[:] = [folder for folder in sys.path if Path(folder) != Path(__file__).parent]
    own = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__) is not None:
        importlib.import_module(__name__)
    sys.modules.setdefault(__name__, own)


sys.meta_path.insert(0, _Redirect())
_run_hidden_sitecustomize()
