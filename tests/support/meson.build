doctest = declare_dependency(
  dependencies: dependency('doctest', include_type: 'system'),
  # With Clang, doctest would name its cases by their lines, which clash in a unity build.
  compile_args: ['-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS', '-DDOCTEST_COUNTER=__COUNTER__'],
)
onnx_parser = dependency('ONNX', method: 'cmake', modules: ['ONNX::onnx', 'ONNX::onnx_proto'], include_type: 'system')
# The parser's inline code calls it, but ONNX's package does not list it.
protobuf = dependency('protobuf').partial_dependency(link_args: true)

test_support = declare_dependency(
  dependencies: [core, doctest],
  link_with: static_library(
    'test_support',
    files('elements.cpp', 'main.cpp', 'onnx_text.cpp', 'run_tables.cpp', 'tensors.cpp', 'type_tables.cpp'),
    dependencies: [core, doctest, onnx_parser, protobuf],
    kwargs: test_settings,
  ),
)
