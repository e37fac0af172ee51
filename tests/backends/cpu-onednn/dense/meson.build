test_sources += files(
  'attention_test.cpp',
  'elementwise_test.cpp',
  'movement_test.cpp',
  'product_test.cpp',
  'quantized_test.cpp',
  'recurrent_test.cpp',
  'rowwise_test.cpp',
)
