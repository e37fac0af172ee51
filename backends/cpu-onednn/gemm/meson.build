cpu_sources += files('blocks.cpp', 'epilogue.cpp', 'int8_weights.cpp', 'packing.cpp', 'weights.cpp')
cpu_highway_sources += files('block_weights.cpp', 'gemm.cpp')
