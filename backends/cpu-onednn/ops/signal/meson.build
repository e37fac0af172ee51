cpu_sources += files('fft.cpp', 'transforms.cpp')
cpu_highway_sources += files('butterflies.cpp')
