# PKG_CONFIG_PATH=INSTALL/lib/pkgconfig meson setup build && ninja -C build
project('read_digit', 'c', default_options: ['c_std=c11'])

executable('read_digit', 'read_digit.c', dependencies: dependency('tenon-app'))
