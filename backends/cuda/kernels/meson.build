cuda_sources += files('own_kernels.cpp')
