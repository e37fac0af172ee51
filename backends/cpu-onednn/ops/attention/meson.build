cpu_sources += files('attention.cpp', 'standard_operator.cpp')
