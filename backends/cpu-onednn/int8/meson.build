cpu_sources += files('layout.cpp', 'parameters.cpp')
cpu_highway_sources += files('values.cpp')
