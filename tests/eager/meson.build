test_sources += files(
  'async_test.cpp',
  'calls_test.cpp',
  'devices_test.cpp',
  'failed_writes_test.cpp',
  'ordering_test.cpp',
  'probes.cpp',
  'programs_test.cpp',
  'repeated_calls_test.cpp',
  'watching_test.cpp',
)
test_dependencies += relay_dependency
test_plugins += relay
