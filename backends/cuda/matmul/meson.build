cuda_sources += files('descriptors.cpp', 'matmul.cpp', 'problem.cpp', 'product.cpp', 'projections.cpp')
