cpu_sources += files(
  'global_pool.cpp',
  'lrn.cpp',
  'normalization.cpp',
  'planes.cpp',
  'pool.cpp',
  'resize.cpp',
  'resize_taps.cpp',
)
