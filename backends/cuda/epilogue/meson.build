cuda_sources += files('epilogue.cpp')
