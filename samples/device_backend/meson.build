project('toydevice', 'cpp', default_options: ['buildtype=release', 'cpp_std=c++20'])

shared_module('tenon_toydevice', 'toydevice.cpp', dependencies: dependency('tenon-sdk'), gnu_symbol_visibility: 'hidden')
