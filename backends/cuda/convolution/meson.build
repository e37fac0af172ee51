cuda_sources += files('convolution.cpp', 'operations.cpp', 'problem.cpp')
