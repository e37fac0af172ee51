reference_sources = files('elements.cpp', 'matrix_product.cpp', 'plugin.cpp')
subdir('tensor')
subdir('math')
subdir('nn')

shared_module('tenon_reference', reference_sources, dependencies: backend_api, kwargs: plugin_settings)
