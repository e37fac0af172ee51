cpu_sources += files(
  'conv.cpp',
  'depthwise.cpp',
  'direct.cpp',
  'filter.cpp',
  'integer_conv.cpp',
  'layer.cpp',
  'onednn_method.cpp',
  'padded_copy.cpp',
  'polyphase.cpp',
  'separable.cpp',
  'separable_kernel.cpp',
  'sized_layer.cpp',
  'winograd.cpp',
  'winograd_1d.cpp',
  'winograd_range.cpp',
)
cpu_highway_sources += files(
  'depthwise_row.cpp',
  'few_outputs.cpp',
  'transposed.cpp',
  'winograd_1d_transforms.cpp',
  'winograd_transforms.cpp',
)
