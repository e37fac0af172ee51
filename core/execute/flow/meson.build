core_sources += files('operators.cpp')
