core_sources += files(
  'abi_tables.cpp',
  'backend_start.cpp',
  'builder_view.cpp',
  'fork_locks.cpp',
  'host.cpp',
  'library.cpp',
  'plugin_definition.cpp',
  'plugin_gradient.cpp',
  'plugin_sparse_form.cpp',
  'plugins.cpp',
  'processors.cpp',
  'registration.cpp',
  'rule_view.cpp',
  'search_path.cpp',
  'thread_pool.cpp',
  'views.cpp',
)
core_dependencies += dependency('dl')
