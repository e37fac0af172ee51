"""The package has no cycle of imports, wherever in a file one stands, and imports slow modules late."""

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


def test_slow_modules_are_imported_only_when_they_are_needed(python):
    script = """
        import sys, tenon
        print(sorted({"ml_dtypes", "importlib.metadata"} & sys.modules.keys()))
        print((tenon.tensor([1.0]) + 1).numpy(), "ml_dtypes" in sys.modules)
        print(tenon.tensor([1.5], "bfloat16").numpy().dtype)
    """
    assert python(script).splitlines() == ["[]", "[2.] False", "bfloat16"]
