core_sources += files('observer.cpp', 'watch.cpp')
