cpu_sources += files('attention.cpp', 'attention_pass.cpp', 'rotary_pass.cpp', 'standard_operator.cpp')
