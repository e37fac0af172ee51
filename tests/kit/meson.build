test_sources += files(
  'broadcast_test.cpp',
  'matchers_test.cpp',
  'number_formats_test.cpp',
  'random_test.cpp',
  'strides_test.cpp',
)
test_dependencies += relay_dependency
test_plugins += relay
