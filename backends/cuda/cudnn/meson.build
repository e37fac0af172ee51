cuda_sources += files('algorithms.cpp', 'descriptor.cpp', 'engines.cpp', 'graph.cpp')
