cpu_sources += files('chain.cpp')
