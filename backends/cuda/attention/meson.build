cuda_sources += files('attention.cpp', 'attention_pass.cpp', 'operations.cpp')
