cpu_sources += files('activation.cpp', 'chain.cpp', 'chain_pass.cpp', 'operation.cpp', 'typed_loops.cpp')
cpu_highway_sources += files('float_loops.cpp')
