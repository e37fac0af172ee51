cpu_sources += files(
  'affine_folding.cpp',
  'attention.cpp',
  'chains.cpp',
  'conv_stage.cpp',
  'convolution.cpp',
  'image_tokens.cpp',
  'linear.cpp',
  'lookup_table.cpp',
  'normalization.cpp',
  'quantized_attention.cpp',
  'rotary_embedding.cpp',
  'tied_embedding.cpp',
)
