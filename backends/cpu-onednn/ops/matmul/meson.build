cpu_sources += files(
  'batched_matmul.cpp',
  'column_gather.cpp',
  'csr_matmul.cpp',
  'grouped_matmul.cpp',
  'highway_linear.cpp',
  'linear.cpp',
  'linear_operands.cpp',
  'onednn_linear.cpp',
  'onednn_weights.cpp',
  'projection.cpp',
  'quantized_experts.cpp',
  'weight_only.cpp',
)
