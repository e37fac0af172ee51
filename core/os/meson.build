core_sources += files(
  'file_bytes.cpp',
  'file_writer.cpp',
  'fork_locks.cpp',
  'host_memory.cpp',
  'lent_loop.cpp',
  'processors.cpp',
  'shared_library.cpp',
  'thread_pool.cpp',
  'threads.cpp',
)
core_dependencies += dependency('dl')
