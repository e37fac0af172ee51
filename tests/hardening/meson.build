subdir('fuzz')

test_sources += files(
  'extremes_test.cpp',
  'failing_allocations.cpp',
  'failing_plugin.cpp',
  'failures_test.cpp',
  'limits_test.cpp',
)
test_dependencies += [relay_dependency, declare_dependency(link_args: '-Wl,--wrap=posix_memalign')]
