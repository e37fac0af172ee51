"""The package's modules import each other with no cycle, wherever in a file the import stands."""

import ast
import graphlib
from pathlib import Path

import tenon


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level > 0:
            yield from [node.module] if node.module else (alias.name for alias in node.names)


def test_there_is_no_import_cycle():
    imports = {file.stem: set(imported_by(file)) for file in Path(tenon.__file__).parent.glob("*.py")}
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("_calls") < order.index("_tensor") < order.index("__init__")
