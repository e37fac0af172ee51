cuda_sources += files('recurrent.cpp')
