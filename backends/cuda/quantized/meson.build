cuda_sources += files('integer_layers.cpp', 'integer_product.cpp', 'quantize.cpp', 'weight_only.cpp')
