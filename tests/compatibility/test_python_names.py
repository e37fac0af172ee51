"""The Python names and parameters of release 1.0. A later release may add to these tables, and may change nothing."""

import dataclasses
import functools
import inspect

import pytest

import tenon

CREATION = "device=None, runtime=None"
BACKWARD = "retain_graph=False, create_graph=False"
FUNCTIONS = {
    "bulk": "size=16",
    "call": f"op, inputs=(), attributes=None, *, outputs=None, out=None, accumulate=False, {CREATION}, state=None, "
    "version=None",
    "cancellation": "timeout=None",
    "configure": "",
    "default_runtime": "",
    "deferred": "enabled=True",
    "from_dlpack": "source, /, *, copy=None, runtime=None",
    "from_numpy": "array, /, *, copy=None, runtime=None",
    "full": f"shape, value, dtype='float32', *, {CREATION}",
    "gradients": f"results, sources, seeds=(), *, {BACKWARD}",
    "load": "model, *, runtime=None",
    "monitor": "",
    "ones": f"shape, dtype='float32', *, {CREATION}",
    "prefix": "",
    "profile": "",
    "record": "enabled=True",
    "scope": "name",
    "seed": "number, /",
    "shapes": "model",
    "tensor": f"data, dtype=None, *, {CREATION}, requires_grad=False, copy=True",
    "trace": f"function, inputs, *, names=None, {CREATION}",
    "training": "enabled=True",
    "wait": "",
    "zeros": f"shape, dtype='float32', *, storage='dense', {CREATION}",
    "Context.reset": "self",
    "Context.run": "self, feeds=None",
    "Program.__call__": "self, *inputs",
    "Program.context": "self",
    "Program.differentiate": "self, sources=(), *, results=()",
    "Program.plan": "self, feeds=None",
    "Program.profile": "self, feeds=None, *, calls=10",
    "Program.run": "self, feeds=None",
    "Program.save": "self, path, *, external_data=False, decompose_plugins=False",
    "Program.to_bytes": "self",
    "Program.trim_memory": "self",
    "Program.weight_names": "self",
    "Runtime": "",
    "Runtime.operators": "self",
    "Runtime.seed": "self, number, /",
    "Runtime.trim_memory": "self",
    "Runtime.wait": "self",
    "Tensor.assign": "self, source",
    "Tensor.astype": "self, dtype",
    "Tensor.backward": f"self, gradient=None, *, {BACKWARD}",
    "Tensor.detach": "self",
    "Tensor.is_ready": "self",
    "Tensor.item": "self",
    "Tensor.max": "self, axis=None, *, keepdims=False",
    "Tensor.mean": "self, axis=None, *, keepdims=False",
    "Tensor.min": "self, axis=None, *, keepdims=False",
    "Tensor.numpy": "self, *, copy=None",
    "Tensor.requires_grad_": "self, enabled=True, *, accumulate=False, sparse=False",
    "Tensor.reshape": "self, *shape",
    "Tensor.sum": "self, axis=None, *, keepdims=False",
    "Tensor.to": "self, device",
    "Tensor.to_storage": "self, storage",
    "Tensor.tolist": "self",
    "Tensor.transpose": "self, *order",
    "Tensor.value": "self",
    "Tensor.wait": "self",
    "Tensor.__array__": "self, dtype=None, copy=None",
    "Tensor.__dlpack__": "self, *, stream=None, max_version=None, dl_device=None, copy=None",
    "backend.BackendRep.run": "self, inputs, **kwargs",
    "ops.Relu.describe": "*, runtime=None",
    "sparse.components": "sparse, /",
    "sparse.csr": "shape, values, columns, offsets",
    "sparse.from_scipy": f"matrix, /, *, {CREATION}",
    "sparse.row_sparse": "shape, values, rows",
    "sparse.sum_into_rows": "shape, values, rows",
    "sparse.to_scipy": "matrix, /",
} | {
    f"{owner}.{name}": parameters
    for owner in ("backend", "backend.Backend")
    for name, parameters in {
        "is_compatible": "model, device='CPU', **kwargs",
        "prepare": "model, device='CPU', **kwargs",
        "run_model": "model, inputs, device='CPU', **kwargs",
        "run_node": "node, inputs, device='CPU', outputs_info=None, **kwargs",
        "supports_device": "device",
    }.items()
}
PROPERTIES = {
    "Program": "inputs outputs runtime",
    "Tensor": "T device dtype grad ndim requires_grad shape size storage",
}
TENSOR_PROTOCOLS = """
    abs add and bool copy deepcopy dlpack_device eq float format ge getitem gt hash iadd imul index int invert isub iter
    itruediv le len lt matmul mul ne neg or pow radd rand rmatmul rmul ror rpow rsub rtruediv rxor sub truediv xor
"""
RECORDS = {
    "NodeEvent": "op backend nodes scope inputs outputs",
    "Profile": "by_node by_scope",
    "ProfileEntry": "scope node op backend runs seconds bytes",
    "ValueInfo": "name dtype shape is_sequence is_optional has_default",
}
SETTINGS = {"config": {}, "backends": ["reference"], "plugins": ["bcq"], "threads": 1, "seed": 1, "dims": {"batch": 1}}


def found(name):
    return functools.reduce(getattr, name.split("."), tenon)


def breaks(pinned, function):
    """The parameters through which a call that fits `pinned` would fail, or would mean something else."""
    old = inspect.signature(eval(f"lambda {pinned}: None")).parameters
    new = inspect.signature(function).parameters
    by_position = [each for each in new.values() if each.kind <= each.POSITIONAL_OR_KEYWORD]
    broken, served = [], set()
    for position, was in enumerate(old.values()):
        if was.kind in (was.VAR_POSITIONAL, was.VAR_KEYWORD):
            broken += [] if was.kind in {each.kind for each in new.values()} else [was.name]
            continue
        matches = []
        if was.kind <= was.POSITIONAL_OR_KEYWORD:
            matches.append(by_position[position] if position < len(by_position) else None)
        if was.kind >= was.POSITIONAL_OR_KEYWORD:
            named = new.get(was.name)
            matches.append(named if named and named.kind in (was.POSITIONAL_OR_KEYWORD, was.KEYWORD_ONLY) else None)
        now = matches[0]
        if now is None or now is not matches[-1] or was.default not in (was.empty, now.default):
            broken.append(was.name)
        served.add(now and now.name)
    singles = [each for each in new.values() if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return broken + [each.name for each in singles if each.default is each.empty and each.name not in served]


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (lambda first, b=1, added=0, *, c=2, more=0: None, []),
        (lambda a, /, b=1, c=2: None, []),
        (lambda a, /, renamed=1, *, c=2: None, ["b"]),
        (lambda a, /, added=0, b=1, *, c=2: None, ["b"]),
        (lambda a, /, *, b=1, c=2: None, ["b"]),
        (lambda a, /, b=1, *, c=3: None, ["c"]),
        (lambda a, /, b=1: None, ["c"]),
        (lambda a, /, b=1, *, c=2, required: None, ["required"]),
    ],
)
def test_only_an_addition_is_no_break(later, expected):
    assert breaks("a, /, b=1, *, c=2", later) == expected


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_keeps_its_parameters(name):
    assert breaks(FUNCTIONS[name], found(name)) == []


def test_the_package_exports_each_name():
    names = {name.split(".")[0] for name in (*FUNCTIONS, *RECORDS)} - {"backend"}
    names |= {"Error", "FailedError", "InvalidError", "UnsupportedError", "OperatorState"}
    assert names <= set(tenon.__all__)
    assert int(tenon.__version__.split(".")[0]) >= 1
    assert (tenon.prefix() / "bin/tenon").exists() and (tenon.prefix() / "include/tenon").exists()


def test_classes_keep_their_members():
    for owner, names in PROPERTIES.items():
        assert [name for name in names.split() if not inspect.isdatadescriptor(found(f"{owner}.{name}"))] == []
    own = {name for base in tenon.Tensor.__mro__[:-1] for name in vars(base)}
    assert {f"__{name}__" for name in TENSOR_PROTOCOLS.split()} <= own
    for record, names in RECORDS.items():
        assert set(names.split()) <= {field.name for field in dataclasses.fields(found(record))}
    # Programs unpack this one, so it cannot grow.
    assert tenon.sparse.Components._fields == ("values", "indices", "offsets")


def test_errors_keep_their_bases():
    assert all(issubclass(found(f"{kind}Error"), tenon.Error) for kind in ("Invalid", "Unsupported", "Failed"))
    assert issubclass(tenon.Error, Exception)
    assert issubclass(tenon.InvalidError, ValueError) and issubclass(tenon.FailedError, RuntimeError)


def test_the_settings_are_taken_wherever_they_were(monkeypatch, request):
    model = request.config.rootpath / "samples/digits/digits.onnx"
    monkeypatch.setattr(tenon._runtime, "_default", {})
    assert tenon.shapes(model, **SETTINGS)["values"]["drawing"]["shape"][0] == 1
    programs = [tenon.load(model, **SETTINGS), tenon.backend.prepare(model, **SETTINGS).program]
    programs += [tenon.load(model, runtime=start(**SETTINGS)) for start in (tenon.Runtime, tenon.configure)]
    for program in programs:
        assert {step["backend"] for step in program.plan()["steps"]} <= {"reference", "core"}
        assert "example.bcq.BCQGather" in program.runtime.operators()


def test_an_operator_keeps_its_keywords():
    runtime = tenon.Runtime(backends=["reference"])
    total = tenon.ones(1, runtime=runtime)
    options = {"device": "cpu", "runtime": runtime, "state": tenon.OperatorState(), "version": 13}
    (made,) = tenon.ops.Neg([2.0], outputs=1, **options)
    assert tenon.ops.Neg(made, out=total, accumulate=True).tolist() == [3]
