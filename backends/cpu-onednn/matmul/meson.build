cpu_sources += files(
  'blocks.cpp',
  'csr_product.cpp',
  'fed_product.cpp',
  'linear.cpp',
  'linear_pass.cpp',
  'packing.cpp',
  'product.cpp',
  'projection.cpp',
  'weights.cpp',
)
