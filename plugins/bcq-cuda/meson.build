if has_cuda
  bcq_cuda = shared_module(
    'tenon_bcq-cuda',
    files('kernels.cpp', 'plugin.cpp'),
    compile_cuda.process('launch.cu'),
    dependencies: [backend_api, cuda_runtime],
    kwargs: plugin_settings,
  )
endif
