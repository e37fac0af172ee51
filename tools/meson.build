# What the program and the Python package both report with.
reports = declare_dependency(
  dependencies: core,
  link_with: static_library(
    'reports',
    files('json.cpp', 'model.cpp', 'profile.cpp', 'shapes_report.cpp', 'steps.cpp', 'terminal.cpp'),
    implicit_include_directories: false,
    dependencies: [core, dependency('nlohmann_json', include_type: 'system')],
    gnu_symbol_visibility: 'inlineshidden',
  ),
)

tool_sources = files(
  'command.cpp',
  'command_line.cpp',
  'comparison.cpp',
  'default_sizes.cpp',
  'elements.cpp',
  'feeds.cpp',
  'main.cpp',
  'process.cpp',
  'random_feed.cpp',
  'settings.cpp',
  'staged_files.cpp',
  'value_folders.cpp',
)

# Each of these registers its own command.
tool_sources += files(
  'commands/bench.cpp',
  'commands/compile.cpp',
  'commands/plan.cpp',
  'commands/plugin_list.cpp',
  'commands/run.cpp',
  'commands/shapes.cpp',
  'commands/verify.cpp',
)

subdir('plugin_check')
subdir('plugin_kit')

tenon_program = executable(
  'tenon',
  tool_sources,
  implicit_include_directories: false,
  dependencies: [reports, dependency('CLI11', include_type: 'system'), dependency('nlohmann_json', include_type: 'system')],
  gnu_symbol_visibility: 'inlineshidden',
  install: true,
  install_dir: folders['bin'],
  install_rpath: '$ORIGIN/../lib',
)
