shape_inference_sources += files()
