core_sources += files('control.cpp', 'operators.cpp', 'parts.cpp', 'sequences.cpp')
