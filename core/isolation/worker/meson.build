# It lies among the plugins, where every install finds it.
tenon_worker = executable(
  'tenon-worker',
  files('channel.cpp', 'main.cpp', 'questions.cpp', 'server.cpp'),
  implicit_include_directories: false,
  dependencies: core,
  gnu_symbol_visibility: 'inlineshidden',
  install: true,
  install_dir: folders['lib'] / 'tenon',
  install_rpath: '$ORIGIN/..',
)
