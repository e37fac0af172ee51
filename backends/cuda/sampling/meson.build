cuda_sources += files('resize.cpp', 'sampling.cpp')
