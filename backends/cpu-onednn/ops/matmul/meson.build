cpu_sources += files(
  'batched_matmul.cpp',
  'column_gather.cpp',
  'csr_matmul.cpp',
  'grouped_matmul.cpp',
  'linear.cpp',
  'projection.cpp',
  'quantized_experts.cpp',
  'weight_only.cpp',
)
