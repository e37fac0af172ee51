core_sources += files('memory_budget.cpp', 'storage.cpp', 'stream.cpp', 'tensor.cpp', 'text_pool.cpp')
