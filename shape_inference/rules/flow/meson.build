shape_inference_sources += files('optionals.cpp', 'sequences.cpp')
