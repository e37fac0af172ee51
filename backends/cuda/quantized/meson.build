cuda_sources += files('quantize.cpp')
