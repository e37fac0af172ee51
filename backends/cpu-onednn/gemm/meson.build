cpu_sources += files('block_weights.cpp', 'blocks.cpp', 'epilogue.cpp', 'int8_weights.cpp', 'packing.cpp', 'weights.cpp')
cpu_highway_sources += files('bfloat16.cpp', 'block_dots.cpp', 'block_floats.cpp', 'gemm.cpp')
