cuda_sources += files('signal.cpp')
