core_sources += files(
  'app_streams.cpp',
  'map.cpp',
  'memory_budget.cpp',
  'storage.cpp',
  'stream.cpp',
  'tensor.cpp',
  'text_pool.cpp',
)
