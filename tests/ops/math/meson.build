test_sources += files(
  'activations_test.cpp',
  'arithmetic_test.cpp',
  'casts_test.cpp',
  'classical_test.cpp',
  'decompositions_test.cpp',
  'linear_algebra_test.cpp',
  'optimizers_test.cpp',
  'quantization_test.cpp',
  'random_test.cpp',
  'reductions_test.cpp',
  'signal_test.cpp',
  'text_test.cpp',
)
