cpu_sources += files('concat.cpp', 'layout.cpp', 'panels.cpp', 'pool.cpp', 'rounding.cpp', 'table.cpp', 'values.cpp')
