subdir('generated/onnx')
core_dependencies += onnx_schema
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
  'opsets.cpp',
  'resolver.cpp',
  'scope.cpp',
  'survey.cpp',
  'tensor_reader.cpp',
  'unknown_operators.cpp',
  'value_files.cpp',
)
