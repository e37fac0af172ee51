shape_inference_sources = files('attributes.cpp', 'constant.cpp', 'fail.cpp', 'rule.cpp', 'value_type.cpp')
subdir('algebra')
subdir('rules/tensor')
subdir('rules/math')
subdir('rules/nn')
subdir('rules/flow')
subdir('rules/sparse')

project_root = include_directories('..')
shape_inference = declare_dependency(
  include_directories: project_root,
  dependencies: [backend_api, fmt],
  link_with: static_library(
    'shape_inference',
    shape_inference_sources,
    include_directories: project_root,
    implicit_include_directories: false,
    dependencies: [backend_api, fmt],
    gnu_symbol_visibility: 'inlineshidden',
  ),
)
