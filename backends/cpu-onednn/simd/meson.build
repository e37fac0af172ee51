cpu_sources += files('activation.cpp', 'operation.cpp', 'typed_loops.cpp')
cpu_highway_sources += files('float_loops.cpp', 'row_loops.cpp')
