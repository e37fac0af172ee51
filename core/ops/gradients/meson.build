core_sources += files(
  'backward.cpp',
  'elementwise.cpp',
  'indexing.cpp',
  'movement.cpp',
  'phrases.cpp',
  'products.cpp',
  'recurrence.cpp',
  'reductions.cpp',
  'windows.cpp',
)
