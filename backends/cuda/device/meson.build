cuda_sources += files('device.cpp', 'extensions.cpp', 'staging.cpp')
