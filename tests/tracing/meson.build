test_sources += files('deferred_test.cpp', 'save_test.cpp', 'trace_test.cpp', 'tracing.cpp')
test_dependencies += [relay_dependency, onnx_parser, protobuf]
test_plugins += relay
