test_sources += files(
  'allocation_limit_test.cpp',
  'append_test.cpp',
  'attention_test.cpp',
  'bcq_test.cpp',
  'block_quantized_test.cpp',
  'contrib_attention_test.cpp',
  'custom_operators_test.cpp',
  'default_operators_test.cpp',
  'ort_contrib_test.cpp',
  'passes_test.cpp',
  'placed_parts_test.cpp',
  'regions_test.cpp',
  'revisions_test.cpp',
  'rules_test.cpp',
  'samples_test.cpp',
  'scikit_learn_test.cpp',
)
test_dependencies += relay_dependency
test_plugins += relay

# The Python tests of regions load this backend, and are built with the samples.
sample_plugins += shared_module(
  'tenon_dumper',
  'dumping_backend.cpp',
  dependencies: backend_api,
  gnu_symbol_visibility: 'hidden',
  kwargs: test_settings,
)
