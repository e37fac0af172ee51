reference_sources += files(
  'family.cpp',
  'generating.cpp',
  'indexing.cpp',
  'rearranging.cpp',
  'selecting.cpp',
  'target.cpp',
  'windows.cpp',
)
