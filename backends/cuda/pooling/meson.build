cuda_sources += files('pooling.cpp')
