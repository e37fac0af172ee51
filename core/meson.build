core_sources = []
core_dependencies = [shape_inference, threads, dependency('spdlog', include_type: 'system')]

# Each folder uses only those above it.
subdir('graph')
subdir('ops')
subdir('infer')
subdir('onnx')
subdir('files')
subdir('loader')
subdir('passes')
subdir('plan')
subdir('execute')

public_headers = include_directories('include')
core_library = static_library(
  'core',
  core_sources,
  include_directories: public_headers,
  implicit_include_directories: false,
  dependencies: core_dependencies,
  gnu_symbol_visibility: 'inlineshidden',
)

# The whole core, for the `tenon` program and the tests.
core = declare_dependency(include_directories: public_headers, link_with: core_library, dependencies: core_dependencies)
