cpu_sources += files('forest.cpp', 'forest_layout.cpp', 'labels.cpp', 'ngrams.cpp', 'support_vectors.cpp')
cpu_highway_sources += files('distance_panel.cpp', 'forest_sweep.cpp')
