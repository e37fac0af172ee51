test_sources += files(
  'attention_test.cpp',
  'decompositions_test.cpp',
  'normalizations_test.cpp',
  'recurrent_test.cpp',
  'sampling_test.cpp',
  'windows_test.cpp',
)
