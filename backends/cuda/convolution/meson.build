cuda_sources += files('convolution.cpp', 'library_call.cpp', 'operations.cpp', 'problem.cpp')
