cpu_sources += files('global_pool.cpp', 'lrn.cpp', 'normalization.cpp', 'resize_taps.cpp')
cpu_highway_sources += files('planes.cpp', 'pool.cpp', 'resize.cpp')
