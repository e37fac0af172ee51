cuda_sources += files('descriptors.cpp', 'matmul.cpp', 'product.cpp')
