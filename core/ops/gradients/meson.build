core_sources += files(
  'backward.cpp',
  'elementwise.cpp',
  'indexing.cpp',
  'movement.cpp',
  'accumulation.cpp',
  'matmuls.cpp',
  'recurrence.cpp',
  'reductions.cpp',
  'windows.cpp',
)
