core_sources += files('elementwise.cpp', 'family.cpp', 'form.cpp', 'matmuls.cpp', 'selections.cpp')
