test_sources += files(
  'attention_test.cpp',
  'elementwise_test.cpp',
  'matmul_test.cpp',
  'movement_test.cpp',
  'quantized_test.cpp',
  'recurrent_test.cpp',
  'rowwise_test.cpp',
)
