cpu_sources += files('normalization.cpp', 'ranking.cpp', 'reduction.cpp', 'softmax.cpp')
