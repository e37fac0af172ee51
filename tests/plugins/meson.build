test_sources += files(
  'attention_test.cpp',
  'bcq_test.cpp',
  'custom_operators_test.cpp',
  'ort_contrib_test.cpp',
  'passes_test.cpp',
  'revisions_test.cpp',
  'rules_test.cpp',
  'samples_test.cpp',
)
test_dependencies += relay_dependency
test_plugins += relay
