cpu_sources += files('causal_conv.cpp', 'layer.cpp', 'linear_attention.cpp', 'recurrent.cpp')
cpu_highway_sources += files('cells.cpp', 'delta_rule.cpp')
