cuda_sources += files('algorithms.cpp', 'descriptor.cpp')
