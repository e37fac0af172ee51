"""Every operator of the pinned `onnx` package is defined, with its attributes and their defaults."""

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
    **dict.fromkeys(["SVMClassifier", "SVMRegressor", "CastMap", "DictVectorizer", "ZipMap"], "not implemented yet"),
}
SCHEMAS = {".".join(filter(None, [schema.domain, schema.name])): schema for schema in onnx.defs.get_all_schemas()}


def rows_of(page):
    """The cells of a generated table by operator. A later row of the same operator replaces an earlier one."""
    rows = (re.split(r"(?<!\\)\|", line)[1:] for line in (ROOT / page).read_text().splitlines())
    return {cells[0].strip(): cells[1:] for cells in rows if cells}


def test_the_newest_opset_is_supported():
    assert tenon._native.latest_opset == onnx.defs.onnx_opset_version()


def test_every_operator_is_defined():
    defined = rows_of("docs/operators.md")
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
