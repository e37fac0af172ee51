cpu_sources += files('normalization.cpp', 'ranking.cpp', 'reduction.cpp', 'softmax.cpp')
cpu_highway_sources += files('row_loops.cpp')
