/* The sizes and offsets that built plugins rely on, on a 64-bit machine. A minor version may add lines here and
 * raise the size of a PIN_TABLE, and change nothing else. tests/compatibility checks that no slot is missing. */
#include "tenon/abi/append.h"
#include "tenon/abi/async.h"
#include "tenon/abi/base.h"
#include "tenon/abi/compiler.h"
#include "tenon/abi/definition.h"
#include "tenon/abi/devices.h"
#include "tenon/abi/gradients.h"
#include "tenon/abi/host.h"
#include "tenon/abi/interop.h"
#include "tenon/abi/kernel.h"
#include "tenon/abi/layouts.h"
#include "tenon/abi/node.h"
#include "tenon/abi/pass_revisions.h"
#include "tenon/abi/passes.h"
#include "tenon/abi/plugin.h"
#include "tenon/abi/regions.h"
#include "tenon/abi/sparse.h"
#include "tenon/abi/strings.h"

#define PIN(table, slot, offset) _Static_assert(offsetof(table, slot) == (offset), #table "." #slot " has moved")
#define PIN_FIXED(table, bytes) _Static_assert(sizeof(table) == (bytes), #table " has another size")
#define PIN_TABLE(table, bytes) \
  PIN(table, size, 0);          \
  PIN_FIXED(table, bytes)

PIN_FIXED(tenon_error, 16);
PIN(tenon_error, report, 0);
PIN(tenon_error, message, 8);

PIN_FIXED(tenon_string, 16);
PIN(tenon_string, data, 0);
PIN(tenon_string, length, 8);

PIN_TABLE(tenon_host, 40);
PIN(tenon_host, thread_count, 8);
PIN(tenon_host, log, 16);
PIN(tenon_host, parallel_for, 24);
PIN(tenon_host, extension, 32);

PIN_TABLE(tenon_tensor, 64);
PIN(tenon_tensor, dtype, 8);
PIN(tenon_tensor, flags, 12);
PIN(tenon_tensor, rank, 16);
PIN(tenon_tensor, shape, 24);
PIN(tenon_tensor, data, 32);
PIN(tenon_tensor, buffer, 40);
PIN(tenon_tensor, offset, 48);
PIN(tenon_tensor, layout, 56);

PIN_TABLE(tenon_attribute, 64);
PIN(tenon_attribute, name, 8);
PIN(tenon_attribute, kind, 16);
PIN(tenon_attribute, count, 24);
PIN(tenon_attribute, ints, 32);
PIN(tenon_attribute, floats, 40);
PIN(tenon_attribute, strings, 48);
PIN(tenon_attribute, tensors, 56);

PIN_TABLE(tenon_node_api, 72);
PIN(tenon_node_api, attribute, 8);
PIN(tenon_node_api, attribute_at, 16);
PIN(tenon_node_api, constant, 24);
PIN(tenon_node_api, constant_unaligned, 32);
PIN(tenon_node_api, evict, 40);
PIN(tenon_node_api, dim, 48);
PIN(tenon_node_api, same_dim, 56);
PIN(tenon_node_api, dim_bounds, 64);

PIN_TABLE(tenon_node, 104);
PIN(tenon_node, api, 8);
PIN(tenon_node, host, 16);
PIN(tenon_node, name, 24);
PIN(tenon_node, domain, 32);
PIN(tenon_node, op, 40);
PIN(tenon_node, revision, 48);
PIN(tenon_node, input_count, 56);
PIN(tenon_node, inputs, 64);
PIN(tenon_node, output_count, 72);
PIN(tenon_node, outputs, 80);
PIN(tenon_node, member_count, 88);
PIN(tenon_node, members, 96);

PIN_TABLE(tenon_rule_api, 72);
PIN(tenon_rule_api, number, 8);
PIN(tenon_rule_api, input_dim, 16);
PIN(tenon_rule_api, input_element, 24);
PIN(tenon_rule_api, apply, 32);
PIN(tenon_rule_api, unknown, 40);
PIN(tenon_rule_api, require, 48);
PIN(tenon_rule_api, set_shape, 56);
PIN(tenon_rule_api, set_dtype, 64);

PIN_TABLE(tenon_rule, 24);
PIN(tenon_rule, api, 8);
PIN(tenon_rule, node, 16);

PIN_TABLE(tenon_builder_api, 32);
PIN(tenon_builder_api, constant, 8);
PIN(tenon_builder_api, node, 16);
PIN(tenon_builder_api, replace, 24);

PIN_TABLE(tenon_builder, 16);
PIN(tenon_builder, api, 8);

PIN_TABLE(tenon_definition, 104);
PIN(tenon_definition, domain, 8);
PIN(tenon_definition, name, 16);
PIN(tenon_definition, since_version, 24);
PIN(tenon_definition, description, 32);
PIN(tenon_definition, signature, 40);
PIN(tenon_definition, attribute_count, 48);
PIN(tenon_definition, attributes, 56);
PIN(tenon_definition, flags, 64);
PIN(tenon_definition, user, 72);
PIN(tenon_definition, validate, 80);
PIN(tenon_definition, infer, 88);
PIN(tenon_definition, decompose, 96);

PIN_TABLE(tenon_preparation_api, 40);
PIN(tenon_preparation_api, request_scratch, 8);
PIN(tenon_preparation_api, allow_in_place, 16);
PIN(tenon_preparation_api, skip_input, 24);
PIN(tenon_preparation_api, describe, 32);

PIN_TABLE(tenon_preparation, 40);
PIN(tenon_preparation, api, 8);
PIN(tenon_preparation, node, 16);
PIN(tenon_preparation, backend, 24);
PIN(tenon_preparation, device, 32);

PIN_TABLE(tenon_call_api, 32);
PIN(tenon_call_api, size_output, 8);
PIN(tenon_call_api, context_state, 16);
PIN(tenon_call_api, random_key, 24);

PIN_TABLE(tenon_call, 88);
PIN(tenon_call, api, 8);
PIN(tenon_call, node, 16);
PIN(tenon_call, inputs, 24);
PIN(tenon_call, outputs, 32);
PIN(tenon_call, scratch, 40);
PIN(tenon_call, backend, 48);
PIN(tenon_call, state, 56);
PIN(tenon_call, prepared, 64);
PIN(tenon_call, stream, 72);
PIN(tenon_call, device, 80);

PIN_TABLE(tenon_kernel, 112);
PIN(tenon_kernel, domain, 8);
PIN(tenon_kernel, op, 16);
PIN(tenon_kernel, revision, 24);
PIN(tenon_kernel, device_kind, 32);
PIN(tenon_kernel, flags, 40);
PIN(tenon_kernel, host_inputs, 48);
PIN(tenon_kernel, user, 56);
PIN(tenon_kernel, supports, 64);
PIN(tenon_kernel, create, 72);
PIN(tenon_kernel, destroy, 80);
PIN(tenon_kernel, prepare, 88);
PIN(tenon_kernel, release, 96);
PIN(tenon_kernel, run, 104);

PIN_TABLE(tenon_settings, 16);
PIN(tenon_settings, get, 8);

PIN_TABLE(tenon_backend, 40);
PIN(tenon_backend, device_kind, 8);
PIN(tenon_backend, start, 16);
PIN(tenon_backend, stop, 24);
PIN(tenon_backend, extension, 32);

PIN_TABLE(tenon_registry, 32);
PIN(tenon_registry, add_definition, 8);
PIN(tenon_registry, add_kernel, 16);
PIN(tenon_registry, set_backend, 24);

PIN_TABLE(tenon_plugin, 40);
PIN(tenon_plugin, name, 8);
PIN(tenon_plugin, version, 16);
PIN(tenon_plugin, description, 24);
PIN(tenon_plugin, init, 32);

PIN_FIXED(tenon_handshake, 32);
PIN(tenon_handshake, host_major, 0);
PIN(tenon_handshake, host_minor, 4);
PIN(tenon_handshake, plugin_major, 8);
PIN(tenon_handshake, plugin_minor, 12);
PIN(tenon_handshake, oldest_host_minor, 16);
PIN(tenon_handshake, plugin, 24);

PIN_TABLE(tenon_append_api, 40);
PIN(tenon_append_api, accept_capacity, 8);
PIN(tenon_append_api, extend, 16);
PIN(tenon_append_api, preserve, 24);
PIN(tenon_append_api, journal, 32);

PIN_TABLE(tenon_async_api, 24);
PIN(tenon_async_api, defer, 8);
PIN(tenon_async_api, complete, 16);

PIN_TABLE(tenon_blob_writer, 16);
PIN(tenon_blob_writer, append, 8);

PIN_TABLE(tenon_compiler, 40);
PIN(tenon_compiler, variant, 8);
PIN(tenon_compiler, user, 16);
PIN(tenon_compiler, compile, 24);
PIN(tenon_compiler, load, 32);

PIN_TABLE(tenon_compiler_api, 24);
PIN(tenon_compiler_api, is_ahead_of_time, 8);
PIN(tenon_compiler_api, obtain, 16);

PIN_TABLE(tenon_regions, 24);
PIN(tenon_regions, opset, 8);
PIN(tenon_regions, kernel, 16);

PIN_TABLE(tenon_onnx_writer, 40);
PIN(tenon_onnx_writer, user, 8);
PIN(tenon_onnx_writer, write_model, 16);
PIN(tenon_onnx_writer, data_file, 24);
PIN(tenon_onnx_writer, write_data, 32);

PIN_TABLE(tenon_regions_api, 24);
PIN(tenon_regions_api, write_onnx, 8);
PIN(tenon_regions_api, obtain, 16);

PIN_TABLE(tenon_memory_api, 64);
PIN(tenon_memory_api, device_count, 8);
PIN(tenon_memory_api, allocate, 16);
PIN(tenon_memory_api, free, 24);
PIN(tenon_memory_api, upload, 32);
PIN(tenon_memory_api, download, 40);
PIN(tenon_memory_api, copy, 48);
PIN(tenon_memory_api, largest_allocation, 56);

PIN_TABLE(tenon_streams_api, 80);
PIN(tenon_streams_api, create_stream, 8);
PIN(tenon_streams_api, destroy_stream, 16);
PIN(tenon_streams_api, native_stream, 24);
PIN(tenon_streams_api, wait_for_stream, 32);
PIN(tenon_streams_api, create_event, 40);
PIN(tenon_streams_api, destroy_event, 48);
PIN(tenon_streams_api, record_event, 56);
PIN(tenon_streams_api, queue_wait, 64);
PIN(tenon_streams_api, wait_for_event, 72);

PIN_TABLE(tenon_capture_api, 40);
PIN(tenon_capture_api, begin, 8);
PIN(tenon_capture_api, end, 16);
PIN(tenon_capture_api, replay, 24);
PIN(tenon_capture_api, destroy, 32);

PIN_TABLE(tenon_interop_api, 80);
PIN(tenon_interop_api, dlpack_device_type, 8);
PIN(tenon_interop_api, default_stream, 16);
PIN(tenon_interop_api, import_memory, 24);
PIN(tenon_interop_api, release_memory, 32);
PIN(tenon_interop_api, address_of, 40);
PIN(tenon_interop_api, record_event, 48);
PIN(tenon_interop_api, queue_wait, 56);
PIN(tenon_interop_api, is_reached, 64);
PIN(tenon_interop_api, wait_for_device, 72);

PIN_TABLE(tenon_backward, 48);
PIN(tenon_backward, node, 8);
PIN(tenon_backward, builder, 16);
PIN(tenon_backward, seeds, 24);
PIN(tenon_backward, wanted, 32);
PIN(tenon_backward, gradients, 40);

PIN_TABLE(tenon_gradient, 48);
PIN(tenon_gradient, domain, 8);
PIN(tenon_gradient, name, 16);
PIN(tenon_gradient, since_version, 24);
PIN(tenon_gradient, user, 32);
PIN(tenon_gradient, differentiate, 40);

PIN_TABLE(tenon_gradients_api, 16);
PIN(tenon_gradients_api, add, 8);

PIN_TABLE(tenon_layout, 40);
PIN(tenon_layout, name, 8);
PIN(tenon_layout, user, 16);
PIN(tenon_layout, byte_size, 24);
PIN(tenon_layout, convert, 32);

PIN_TABLE(tenon_layouts_api, 32);
PIN(tenon_layouts_api, arriving, 8);
PIN(tenon_layouts_api, want, 16);
PIN(tenon_layouts_api, make, 24);

PIN_TABLE(tenon_fusion, 80);
PIN(tenon_fusion, name, 8);
PIN(tenon_fusion, member_count, 16);
PIN(tenon_fusion, members, 24);
PIN(tenon_fusion, input_count, 32);
PIN(tenon_fusion, inputs, 40);
PIN(tenon_fusion, output_count, 48);
PIN(tenon_fusion, outputs, 56);
PIN(tenon_fusion, kernel, 64);
PIN(tenon_fusion, release_user, 72);

PIN_TABLE(tenon_rewrite, 40);
PIN(tenon_rewrite, member_count, 8);
PIN(tenon_rewrite, members, 16);
PIN(tenon_rewrite, build, 24);
PIN(tenon_rewrite, user, 32);

PIN_TABLE(tenon_graph_api, 64);
PIN(tenon_graph_api, node_count, 8);
PIN(tenon_graph_api, node, 16);
PIN(tenon_graph_api, producer, 24);
PIN(tenon_graph_api, consumer_count, 32);
PIN(tenon_graph_api, consumer, 40);
PIN(tenon_graph_api, fuse, 48);
PIN(tenon_graph_api, rewrite, 56);

PIN_TABLE(tenon_graph, 24);
PIN(tenon_graph, api, 8);
PIN(tenon_graph, host, 16);

PIN_TABLE(tenon_pass, 32);
PIN(tenon_pass, name, 8);
PIN(tenon_pass, user, 16);
PIN(tenon_pass, run, 24);

PIN_TABLE(tenon_pass_revisions, 16);
PIN(tenon_pass_revisions, latest, 8);

PIN_TABLE(tenon_passes, 24);
PIN(tenon_passes, count, 8);
PIN(tenon_passes, passes, 16);

PIN_TABLE(tenon_components, 40);
PIN(tenon_components, storage, 8);
PIN(tenon_components, values, 16);
PIN(tenon_components, indices, 24);
PIN(tenon_components, offsets, 32);

PIN_TABLE(tenon_sparse_call, 40);
PIN(tenon_sparse_call, node, 8);
PIN(tenon_sparse_call, inputs, 16);
PIN(tenon_sparse_call, builder, 24);
PIN(tenon_sparse_call, set_output, 32);

PIN_TABLE(tenon_sparse_form, 48);
PIN(tenon_sparse_form, domain, 8);
PIN(tenon_sparse_form, op, 16);
PIN(tenon_sparse_form, revision, 24);
PIN(tenon_sparse_form, user, 32);
PIN(tenon_sparse_form, lower, 40);

PIN_TABLE(tenon_sparse_api, 16);
PIN(tenon_sparse_api, add_form, 8);

PIN_TABLE(tenon_strings_api, 16);
PIN(tenon_strings_api, store, 8);
