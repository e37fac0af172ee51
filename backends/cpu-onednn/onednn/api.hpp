// The functions of oneDNN's C API that the backend calls. Loading that library takes 9 ms and 4 to 9 MiB, which is more
// than a small model needs in all. So the backend does not link to it: a file that holds only this table does, and is
// opened on first use. Linking, unlike a lookup by name, still works once a package has renamed the library's symbols.
#pragma once

#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <oneapi/dnnl/dnnl_threadpool.h>

#include <cstddef>

namespace tenon::cpu::onednn {

struct Api {
  std::size_t size;

  decltype(&dnnl_status2str) status_text;
  decltype(&dnnl_engine_create) create_engine;
  decltype(&dnnl_set_primitive_cache_capacity) set_cache_capacity;
  decltype(&dnnl_threadpool_interop_set_max_concurrency) set_max_concurrency;
  decltype(&dnnl_threadpool_interop_stream_create) create_stream;
  decltype(&dnnl_stream_destroy) destroy_stream;

  decltype(&dnnl_memory_desc_create_with_tag) describe_by_tag;
  decltype(&dnnl_memory_desc_create_with_strides) describe_by_strides;
  decltype(&dnnl_memory_desc_clone) clone_memory_desc;
  decltype(&dnnl_memory_desc_equal) equal_memory_descs;
  decltype(&dnnl_memory_desc_get_size) memory_bytes;
  decltype(&dnnl_memory_desc_destroy) destroy_memory_desc;
  decltype(&dnnl_memory_create) create_memory;
  decltype(&dnnl_memory_destroy) destroy_memory;

  decltype(&dnnl_post_ops_create) create_post_ops;
  decltype(&dnnl_post_ops_append_sum) append_sum;
  decltype(&dnnl_post_ops_append_eltwise) append_eltwise;
  decltype(&dnnl_post_ops_append_binary) append_binary;
  decltype(&dnnl_post_ops_len) count_post_ops;
  decltype(&dnnl_post_ops_destroy) destroy_post_ops;
  decltype(&dnnl_primitive_attr_create) create_attributes;
  decltype(&dnnl_primitive_attr_set_scratchpad_mode) set_scratchpad_mode;
  decltype(&dnnl_primitive_attr_set_fpmath_mode_v2) set_fpmath_mode;
  decltype(&dnnl_primitive_attr_set_scales) set_scales;
  decltype(&dnnl_primitive_attr_set_zero_points) set_zero_points;
  decltype(&dnnl_primitive_attr_set_post_ops) set_post_ops;
  decltype(&dnnl_primitive_attr_destroy) destroy_attributes;

  decltype(&dnnl_convolution_forward_primitive_desc_create) describe_convolution;
  decltype(&dnnl_deconvolution_forward_primitive_desc_create) describe_deconvolution;
  decltype(&dnnl_lrn_forward_primitive_desc_create) describe_lrn;
  decltype(&dnnl_matmul_primitive_desc_create) describe_matmul;
  decltype(&dnnl_reorder_primitive_desc_create) describe_reorder;
  decltype(&dnnl_primitive_desc_query) query;
  decltype(&dnnl_primitive_desc_query_md) query_memory_desc;
  decltype(&dnnl_primitive_desc_destroy) destroy_primitive_desc;
  decltype(&dnnl_primitive_create) create_primitive;
  decltype(&dnnl_primitive_execute) execute;
  decltype(&dnnl_primitive_destroy) destroy_primitive;
};

}  // namespace tenon::cpu::onednn
