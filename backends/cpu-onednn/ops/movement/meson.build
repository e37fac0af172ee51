cpu_sources += files('gather.cpp', 'rearrangement.cpp', 'rearranging.cpp')
