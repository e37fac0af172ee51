cuda_sources += [files('epilogue.cpp'), compile_cuda.process('epilogue_job.cu')]
