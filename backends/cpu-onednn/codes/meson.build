cpu_sources += files('concat.cpp', 'layout.cpp', 'pool.cpp', 'rounding.cpp', 'table.cpp', 'values.cpp')
