core_sources += files('map.cpp', 'memory_budget.cpp', 'storage.cpp', 'stream.cpp', 'tensor.cpp', 'text_pool.cpp')
