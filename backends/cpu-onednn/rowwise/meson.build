cpu_sources += files('normalization.cpp', 'ranking.cpp', 'reduction.cpp', 'row_loops.cpp', 'softmax.cpp')
