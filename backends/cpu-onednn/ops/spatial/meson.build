cpu_sources += files('global_pool.cpp', 'lrn.cpp', 'max_pool_indices.cpp', 'normalization.cpp', 'resize_taps.cpp')
cpu_highway_sources += files('planes.cpp', 'pool.cpp', 'resize.cpp')
