core_sources += files('boundary.cpp', 'iteration.cpp')
