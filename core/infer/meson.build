core_sources += files(
  'annotations.cpp',
  'dynamic_inferer.cpp',
  'faults.cpp',
  'input_types.cpp',
  'node_inferer.cpp',
  'static_inferer.cpp',
  'subgraphs.cpp',
  'validate.cpp',
)
subdir('flow')
