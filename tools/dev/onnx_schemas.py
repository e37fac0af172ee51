"""Writes the operands and attributes of each version of ONNX's operators as the C++ tables of core/onnx/schemas.cpp."""

import sys
from pathlib import Path

import onnx

Option = onnx.defs.OpSchema.FormalParameterOption
OPTIONS = {Option.Single: "required", Option.Optional: "optional", Option.Variadic: "variadic"}
NUMBERS = {f"tensor({name.lower()})": number for name, number in onnx.TensorProto.DataType.items()}


def formal_row(schema: onnx.defs.OpSchema, formal: onnx.defs.OpSchema.FormalParameter) -> str:
    variables = [constraint.type_param_str for constraint in schema.type_constraints]
    variable = variables.index(formal.type_str) if formal.type_str in variables and formal.is_homogeneous else -1
    types = sum(1 << NUMBERS[name] for name in formal.types if name in NUMBERS)
    return f"{{Formal::Option::{OPTIONS[formal.option]}, {variable}, {{{types:#x}}}}},"


def main() -> None:
    formals: list[str] = []
    rows = []
    standard = (schema for schema in onnx.defs.get_all_schemas_with_history() if not schema.domain)
    for schema in sorted(standard, key=lambda schema: (schema.name, schema.since_version)):
        attributes = "".join(f" {name}" for name in sorted(schema.attributes))
        rows.append(
            f'{{"{schema.name}", {schema.since_version}, {str(schema.deprecated).lower()}, {len(formals)}, '
            f'{len(schema.inputs)}, {len(schema.outputs)}, "{attributes} "}},'
        )
        formals += [formal_row(schema, formal) for formal in (*schema.inputs, *schema.outputs)]
    lines = [
        f"constexpr std::int64_t newest_schema_opset = {onnx.defs.onnx_opset_version()};",
        *("constexpr Formal formal_table[] = {", *formals, "};"),
        *("constexpr Schema schema_table[] = {", *rows, "};"),
    ]
    Path(sys.argv[1]).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
