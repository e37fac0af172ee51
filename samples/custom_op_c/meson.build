project('swiglu_c', 'c', default_options: ['buildtype=release', 'c_std=c11'])

math = meson.get_compiler('c').find_library('m')
shared_module('tenon_swiglu_c', 'swiglu.c', dependencies: [dependency('tenon-sdk'), math], gnu_symbol_visibility: 'hidden')
