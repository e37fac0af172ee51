cpu_sources += files('channels_last.cpp', 'narrowed.cpp')
cpu_highway_sources += files('widened.cpp')
