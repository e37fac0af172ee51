cpu_sources += files('chain.cpp', 'dropout.cpp')
