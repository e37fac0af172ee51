shape_inference_sources += files('components.cpp')
