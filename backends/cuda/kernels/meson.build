# These call nothing of CUDA but the functions of launch.hpp, so the tests can also run them on the host.
own_kernel_sources = files('channels_last.cpp', 'copies.cpp', 'own_kernels.cpp', 'strides.cpp')
cuda_sources += [own_kernel_sources, compile_cuda.process('movement.cu')]
