cpu_sources += files('normalization.cpp', 'reduction.cpp', 'row_loops.cpp', 'softmax.cpp')
