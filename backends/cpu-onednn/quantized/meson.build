cpu_sources += files(
  'block_weights.cpp',
  'dynamic_quantize.cpp',
  'integer_weights.cpp',
  'low_bit_product.cpp',
  'quantized_products.cpp',
)
