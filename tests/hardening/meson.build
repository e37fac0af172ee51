subdir('fuzz')

test_sources += files(
  'extreme_operands_test.cpp',
  'extremes_test.cpp',
  'failing_allocations.cpp',
  'failing_plugin.cpp',
  'failures_test.cpp',
  'host_slots_test.cpp',
  'limits_test.cpp',
)
test_dependencies += [relay_dependency, declare_dependency(link_args: '-Wl,--wrap=posix_memalign')]
test_plugins += relay
test_plugins += released_plugins
