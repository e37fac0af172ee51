cpu_sources += files('cells.cpp', 'recurrent.cpp')
