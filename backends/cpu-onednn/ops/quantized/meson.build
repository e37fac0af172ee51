cpu_sources += files('attention.cpp', 'concat.cpp', 'dynamic_quantize.cpp', 'matmul.cpp')
cpu_highway_sources += files('max_pool.cpp')
