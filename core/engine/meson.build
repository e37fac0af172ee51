core_sources += files('engine.cpp', 'process.cpp', 'variable.cpp')
