"""How Programs, runtimes, tensors and operators are pickled.

Every later release must open what this one writes. So a pickle names only `tenon._pickles.restore`, which must keep
that name, and gives it a dict of Python's own types and NumPy arrays. A release may add keys that a reader can do
without. Any other change takes a new `format`, and the older ones stay readable.
"""

from __future__ import annotations

import copyreg
import functools
from collections.abc import Callable
from typing import Any, TypeAlias

from . import _native, sparse
from ._creation import tensor
from ._errors import InvalidError, UnsupportedError
from ._memory import refuse_if_recorded
from ._program import Program, load
from ._runtime import Runtime, runtime_with
from ._settings import Layer, Settings
from ._tensor import Tensor
from .ops import _Operator

State: TypeAlias = dict[str, Any]
FORMAT = 1


def _settings_state(settings: Settings) -> State:
    config, keywords = settings.config, settings.keywords
    return {
        "config": {"toml": config.text, "folder": config.folder, "file": config.file},
        "keywords": {"toml": keywords.text, "folder": keywords.folder, "names": sorted(settings.keyword_names)},
    }


def _settings(state: State) -> Settings:
    config, keywords = state["config"], state["keywords"]
    return Settings(
        Layer(config["toml"], config["folder"], config["file"]),
        Layer(keywords["toml"], keywords["folder"]),
        frozenset(keywords["names"]),
    )


def _runtime_state(runtime: Runtime) -> State:
    return {"settings": _settings_state(runtime._settings)}


def _runtime(state: State) -> Runtime:
    return runtime_with(_settings(state["settings"]))


def _program_state(program: Program) -> State:
    state = _runtime_state(program.runtime)
    if not program._native.files_are_unchanged():
        return state | {"onnx": program.to_bytes()}
    model, *data = program._digests
    return state | {"path": str(program._path), "sha256": model, "data_sha256": data}


def _program(state: State) -> Program:
    if "onnx" in state:
        return _loaded(_settings(state["settings"]), state["onnx"], ())
    # Release 1.0 kept no digests of external data.
    return _loaded(_settings(state["settings"]), state["path"], (state["sha256"], *state.get("data_sha256", ())))


# A pool sends the Program again with each task, and its workers should load it once.
@functools.lru_cache(maxsize=4)
def _loaded(settings: Settings, source: str | bytes, digests: tuple[str, ...]) -> Program:
    program = load(source, runtime=runtime_with(settings))
    if program._digests[: len(digests)] != digests:
        which = "the file" if program._digests[0] != digests[0] else "a file of its external data"
        path = _native.printable(str(source))
        raise InvalidError(f"{path}: {which} is not the one that the pickled Program was loaded from")
    return program


def _tensor_state(given: Tensor) -> State:
    refuse_if_recorded(given, "a pickle")
    if given.storage == "dense":
        return {"storage": "dense", "values": given.numpy(copy=True), "variable": given._variable_options()}
    parts = sparse.components(given)._asdict()
    arrays = {name: part.numpy(copy=True) for name, part in parts.items() if part is not None}
    return {"storage": given.storage, "shape": given.shape} | arrays


def _tensor(state: State) -> Tensor:
    if state["storage"] == "csr":
        return sparse.csr(state["shape"], state["values"], state["indices"], state["offsets"])
    if state["storage"] == "row_sparse":
        return sparse.row_sparse(state["shape"], state["values"], state["indices"])
    made, variable = tensor(state["values"]), state["variable"]
    if variable is None:
        return made
    return made.requires_grad_(accumulate=variable["accumulate"], sparse=variable["sparse"])


_READERS: dict[str, Callable[[State], object]] = {}


def _register(kind: str, owner: type, write: Callable[[Any], State], read: Callable[[State], object]) -> None:
    _READERS[kind] = read
    copyreg.pickle(owner, lambda value: (restore, ({"format": FORMAT, "kind": kind} | write(value),)))


def restore(state: State) -> object:
    if state["format"] > FORMAT or state["kind"] not in _READERS:
        raise UnsupportedError(f"a later release of Tenon pickled this {state['kind']}, and this is {_native.version}")
    return _READERS[state["kind"]](state)


_register("runtime", Runtime, _runtime_state, _runtime)
_register("program", Program, _program_state, _program)
_register("tensor", Tensor, _tensor_state, _tensor)
_register("operator", _Operator, lambda operator: {"name": operator._name}, lambda state: _Operator(state["name"]))
