cli_sources = files(
  'command.cpp',
  'command_line.cpp',
  'comparison.cpp',
  'default_sizes.cpp',
  'elements.cpp',
  'feeds.cpp',
  'main.cpp',
  'model.cpp',
  'process.cpp',
  'random_feed.cpp',
  'settings.cpp',
  'staged_files.cpp',
  'terminal.cpp',
  'value_folders.cpp',
)

cli_sources += files(
  'commands/bench.cpp',
  'commands/compile.cpp',
  'commands/plan.cpp',
  'commands/plugin_list.cpp',
  'commands/run.cpp',
  'commands/shapes.cpp',
  'commands/tune.cpp',
  'commands/verify.cpp',
)

subdir('plugin_check')
subdir('plugin_kit')
subdir('tune')

tenon_program = executable(
  'tenon',
  cli_sources,
  implicit_include_directories: false,
  dependencies: [core, dependency('CLI11', include_type: 'system')],
  gnu_symbol_visibility: 'inlineshidden',
  install: true,
  install_dir: folders['bin'],
  install_rpath: '$ORIGIN/../lib',
)
