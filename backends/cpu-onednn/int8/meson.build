cpu_sources += files('dynamic.cpp', 'layout.cpp', 'parameters.cpp', 'quantizers.cpp')
cpu_highway_sources += files('values.cpp')
