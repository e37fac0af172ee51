core_sources += files('callback_thread.cpp', 'engine.cpp', 'failure.cpp', 'process.cpp', 'variable.cpp')
