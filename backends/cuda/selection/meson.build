cuda_sources += files('scanner.cpp', 'scatter.cpp', 'selection.cpp', 'sorter.cpp')
