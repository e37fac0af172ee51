subdir('generated/onnx')
core_dependencies += onnx_schema
core_sources += custom_target(
  'onnx_schemas',
  input: meson.project_source_root() / 'tools/dev/onnx_schemas.py',
  output: 'schema_table.inc',
  depend_files: site_packages / 'onnx/onnx-ml.proto',
  command: [find_program('python3'), '@INPUT@', '@OUTPUT@'],
)
core_sources += files(
  'attribute_reader.cpp',
  'declared_types.cpp',
  'export.cpp',
  'external_data.cpp',
  'file_kinds.cpp',
  'import.cpp',
  'message.cpp',
  'message_writer.cpp',
  'model_metadata.cpp',
  'model_writer.cpp',
  'opset_forms.cpp',
  'opsets.cpp',
  'region_export.cpp',
  'resolver.cpp',
  'schemas.cpp',
  'scope.cpp',
  'size_writer.cpp',
  'survey.cpp',
  'tensor_reader.cpp',
  'unknown_operators.cpp',
  'value_files.cpp',
)
