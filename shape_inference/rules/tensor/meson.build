shape_inference_sources += files(
  'carrying.cpp',
  'generating.cpp',
  'indexing.cpp',
  'joining.cpp',
  'lists.cpp',
  'rearranging.cpp',
  'reshape.cpp',
  'selecting.cpp',
  'views.cpp',
  'windows.cpp',
)
