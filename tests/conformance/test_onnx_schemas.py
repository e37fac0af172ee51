"""Every operator of the pinned `onnx` package is defined, with its attributes and their defaults."""

import functools
import re
from pathlib import Path

import onnx
import pytest

import tenon

ROOT = Path(__file__).parents[2]
#: The operators that have no definition, and why.
UNDEFINED = {
    "Constant": "import turns it into a constant",
    "ImageDecoder": "it needs image codecs",
    "Gradient": "tenon.differentiate does its job",
}
SCHEMAS = {".".join(filter(None, [schema.domain, schema.name])): schema for schema in onnx.defs.get_all_schemas()}


@functools.cache
def rows_of(page):
    """The cells of a generated table by operator. A later row of the same operator replaces an earlier one."""
    rows = (re.split(r"(?<!\\)\|", line)[1:] for line in (ROOT / page).read_text().splitlines())
    return {cells[0].strip(): cells[1:] for cells in rows if cells}


def test_the_newest_opset_is_supported():
    assert tenon._native.latest_opset == onnx.defs.onnx_opset_version()


def test_every_operator_is_defined():
    defined = rows_of("docs/reference/operators.md")
    assert {schema.name for name, schema in SCHEMAS.items() if name not in defined} == set(UNDEFINED)


@pytest.mark.parametrize("name", sorted(SCHEMAS.keys() & rows_of("backend_api/catalogue.md").keys()))
def test_a_form_has_every_attribute_with_its_default(name):
    if name == "ai.onnx.ml.LabelEncoder":
        return  # Its form has the table in tensors alone.
    attributes = dict(re.findall(r"`(\w+)\??`(?: = ([^; ]+))?", rows_of("backend_api/catalogue.md")[name][2]))
    assert SCHEMAS[name].attributes.keys() <= attributes.keys()
    for key, attribute in SCHEMAS[name].attributes.items():
        default = onnx.helper.get_attribute_value(attribute.default_value) if attribute.default_value.type else None
        if attributes[key] and isinstance(default, int | float):
            assert float(attributes[key]) == pytest.approx(default), key
        elif attributes[key] and isinstance(default, bytes):
            assert attributes[key].strip('"') == default.decode(), key


FLOATS = {"float16", "bfloat16", "float32", "float64"}
SIGNED = {f"int{bits}" for bits in (8, 16, 32, 64)}
UNSIGNED = {f"u{name}" for name in SIGNED}
FLOAT8 = {"float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz"}
OTHERS = {"bool", "string", "complex64", "complex128", "int4", "uint4", "int2", "uint2", "float4e2m1", "float8e8m0"}
CLASSES = {
    "float": FLOATS,
    "float8": FLOAT8,
    "float6": {"float6e2m3", "float6e3m2"},
    "signed": SIGNED,
    "unsigned": UNSIGNED,
    "int": SIGNED | UNSIGNED,
    "number": FLOATS | SIGNED | UNSIGNED,
    "any": FLOATS | SIGNED | UNSIGNED | FLOAT8 | OTHERS,
}
COMPLEX = {"complex64", "complex128"}
#: The element types that ONNX allows and a signature does not.
REFUSED_TYPES = {
    **dict.fromkeys(["NonZero", "Unique"], COMPLEX),
    **dict.fromkeys(["Col2Im", "GridSample", "Resize", "Upsample"], COMPLEX | {"string"}),
}


def operand_types(signature):
    """The element types of each input, and of each output."""
    operands, _, bindings = signature.strip(" `").replace("\\", "").replace("_", "").partition(" where ")
    variables = dict(re.findall(r"(\w+): ([\w|]+)", bindings))

    def types_of(text):
        return set().union(*(CLASSES.get(word, {word}) for word in variables.get(text, text).split("|")))

    return [[types_of(text) for text in re.findall(r": (?:\w+<)?([\w|]+)", side)] for side in operands.split("->")]


@pytest.mark.parametrize("name", sorted(name for name in SCHEMAS if SCHEMAS[name].name not in UNDEFINED))
def test_a_signature_has_every_operand_with_its_element_types(name):
    missing = set()
    sides = operand_types(rows_of("docs/reference/operators.md")[name][1])
    for parameters, types in zip([SCHEMAS[name].inputs, SCHEMAS[name].outputs], sides, strict=True):
        for parameter, ours in zip(parameters, types, strict=True):
            allowed = {re.sub(r".*\(|\)", "", text) for text in parameter.types}
            missing |= {{"float": "float32", "double": "float64"}.get(each, each) for each in allowed} - ours
    assert missing == REFUSED_TYPES.get(name, set())
