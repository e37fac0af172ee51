cpu_sources += files('batched_matmul.cpp', 'csr_matmul.cpp', 'linear.cpp', 'projection.cpp', 'weight_only.cpp')
