cpu_sources += files('processor.cpp', 'strided_copy.cpp', 'transpose.cpp', 'weight_memory.cpp', 'windows.cpp')
