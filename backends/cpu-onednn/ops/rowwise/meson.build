cpu_sources += files('cumulative_sum.cpp', 'normalization.cpp', 'ranking.cpp', 'reduction.cpp', 'softmax.cpp')
