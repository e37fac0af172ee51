core_sources += files('control.cpp', 'device_rows.cpp', 'maps.cpp', 'operators.cpp', 'parts.cpp', 'sequences.cpp')
