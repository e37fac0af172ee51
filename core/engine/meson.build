core_sources += files('engine.cpp', 'failure.cpp', 'process.cpp', 'variable.cpp')
