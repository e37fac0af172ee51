shape_inference_sources += files('maps.cpp', 'optionals.cpp', 'sequences.cpp')
