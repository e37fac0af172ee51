core_sources += files(
  'child_process.cpp',
  'file_bytes.cpp',
  'file_writer.cpp',
  'fork_locks.cpp',
  'host_memory.cpp',
  'lent_loop.cpp',
  'processors.cpp',
  'shared_library.cpp',
  'shared_memory.cpp',
  'shipped_libraries.cpp',
  'socket.cpp',
  'thread_pool.cpp',
  'threads.cpp',
)
core_dependencies += dependency('dl')
