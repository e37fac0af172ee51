cuda_sources += [files('pooling.cpp'), compile_cuda.process('pool_jobs.cu')]
