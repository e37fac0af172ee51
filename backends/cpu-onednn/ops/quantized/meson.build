cpu_sources += files('concat.cpp', 'dynamic_quantize.cpp')
cpu_highway_sources += files('max_pool.cpp')
