cuda_sources += files('device.cpp', 'extensions.cpp', 'owned.cpp', 'staging.cpp', 'stream.cpp')
