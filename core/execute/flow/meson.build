core_sources += files('control.cpp', 'maps.cpp', 'operators.cpp', 'parts.cpp', 'sequences.cpp')
