cpu_sources += files('recurrent.cpp')
cpu_highway_sources += files('cells.cpp')
