cuda_sources += files('algorithms.cpp', 'convolution.cpp', 'descriptor.cpp', 'operations.cpp', 'problem.cpp')
