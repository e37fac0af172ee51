cuda_sources += files('rotary_embedding.cpp', 'tensor_scatter.cpp')
