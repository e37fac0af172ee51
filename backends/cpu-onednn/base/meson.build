cpu_sources += files('strided_copy.cpp', 'transpose.cpp', 'weight_memory.cpp', 'windows.cpp')
