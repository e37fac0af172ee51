# Everything that needs the toolkit asks `has_cuda` first.
has_cuda = false
nvcc = find_program('nvcc', required: get_option('cuda'))
if not nvcc.found()
  subdir_done()
endif

# cuDNN is looked for beside the toolkit and in the system's folders.
cuda_root = import('fs').parent(import('fs').parent(nvcc.full_path()))
cuda_headers = include_directories(cuda_root / 'include', is_system: true)
cuda_libraries = {}
foreach name, header : {'cudart': 'cuda_runtime_api.h', 'cublasLt': 'cublasLt.h', 'cudnn': 'cudnn_graph.h'}
  found = meson.get_compiler('cpp').find_library(
    name,
    dirs: [cuda_root / 'lib64', cuda_root / 'lib'],
    has_headers: header,
    header_include_directories: cuda_headers,
    required: get_option('cuda'),
  )
  if not found.found()
    subdir_done()
  endif
  cuda_libraries += {name: found}
endforeach
has_cuda = true

cuda_runtime = declare_dependency(
  include_directories: [cuda_headers, include_directories('include')],
  dependencies: cuda_libraries['cudart'],
)
install_headers('include/tenon/cuda_launch.hpp', install_dir: folders['include'] / 'tenon')
nvidia_libraries = [cuda_runtime, cuda_libraries['cublasLt'], cuda_libraries['cudnn']]

# Turns .cu files into objects, as in `compile_cuda.process('launch.cu')`. Meson's own support for the language
# would hand nvcc the C++ compiler's linker flags, which it rejects.
ccache = find_program('ccache', required: false)
nvcc_arguments = [
  '-ccbin=' + meson.get_compiler('cpp').cmd_array()[-1],
  '-std=c++20',
  '-O2',
  '--expt-relaxed-constexpr',
  # No kernel uses an instruction that is newer than sm_80, so one PTX serves all but sm_75, which lacks bfloat16.
  '-gencode=arch=compute_75,code=sm_75',
  '-gencode=arch=compute_80,code=[sm_80,sm_90,sm_100,sm_120,compute_80]',
  '-Xcompiler=-fPIC,-fvisibility=hidden,-Wall,-Wextra',
  '-I' + meson.project_source_root() / 'backend_api/include',
  '-I' + meson.current_source_dir(),
  '-I' + meson.current_source_dir() / 'include',
]
if get_option('werror')
  nvcc_arguments += ['-Werror=all-warnings']
endif
compile_cuda = generator(
  ccache.found() ? ccache : nvcc,
  arguments: [
    ccache.found() ? [nvcc.full_path()] : [],
    nvcc_arguments,
    ['-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  ],
  output: '@PLAINNAME@.o',
  depfile: '@PLAINNAME@.d',
)

cuda_sources = files('backend.cpp', 'status.cpp')
subdir('attention')
subdir('convolution')
subdir('cudnn')
subdir('device')
subdir('epilogue')
subdir('kernels')
subdir('matmul')
subdir('pooling')
subdir('decoding')
subdir('quantized')
subdir('recurrent')
subdir('sampling')
subdir('selection')
subdir('signal')

# The tests link the same objects to a simulated device, with loops in place of launch.cu.
cuda_parts = static_library(
  'tenon_cuda_parts',
  cuda_sources,
  dependencies: [backend_api, nvidia_libraries],
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
  # A test of one part links no launches, though in a unity build its object holds their callers too.
  cpp_args: '-ffunction-sections',
)
cuda_internals = declare_dependency(
  link_with: cuda_parts,
  link_args: '-Wl,--gc-sections',
  include_directories: '.',
  dependencies: [backend_api, nvidia_libraries],
)
cuda_backend = shared_module(
  'tenon_cuda',
  'plugin.cpp',
  compile_cuda.process('launch.cu'),
  dependencies: cuda_internals,
  kwargs: plugin_settings,
)
