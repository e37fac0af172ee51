core_sources += files('cancellation.cpp', 'monitor.cpp', 'program.cpp', 'support.cpp')
