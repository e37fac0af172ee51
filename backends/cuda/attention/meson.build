cuda_sources += files(
  'attention.cpp',
  'attention_pass.cpp',
  'fused.cpp',
  'group_query.cpp',
  'methods.cpp',
  'operations.cpp',
  'products.cpp',
  'tiles.cpp',
)
