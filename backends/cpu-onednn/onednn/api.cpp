// The whole of the file that links to oneDNN.
#include "onednn/api.hpp"

extern "C" [[gnu::visibility("default")]] const tenon::cpu::onednn::Api tenon_onednn_api{
    .size = sizeof(tenon::cpu::onednn::Api),

    .status_text = dnnl_status2str,
    .create_engine = dnnl_engine_create,
    .set_cache_capacity = dnnl_set_primitive_cache_capacity,
    .set_max_concurrency = dnnl_threadpool_interop_set_max_concurrency,
    .create_stream = dnnl_threadpool_interop_stream_create,
    .destroy_stream = dnnl_stream_destroy,

    .describe_by_tag = dnnl_memory_desc_create_with_tag,
    .describe_by_strides = dnnl_memory_desc_create_with_strides,
    .clone_memory_desc = dnnl_memory_desc_clone,
    .equal_memory_descs = dnnl_memory_desc_equal,
    .memory_bytes = dnnl_memory_desc_get_size,
    .destroy_memory_desc = dnnl_memory_desc_destroy,
    .create_memory = dnnl_memory_create,
    .destroy_memory = dnnl_memory_destroy,

    .create_post_ops = dnnl_post_ops_create,
    .append_sum = dnnl_post_ops_append_sum,
    .append_eltwise = dnnl_post_ops_append_eltwise,
    .append_binary = dnnl_post_ops_append_binary,
    .count_post_ops = dnnl_post_ops_len,
    .destroy_post_ops = dnnl_post_ops_destroy,
    .create_attributes = dnnl_primitive_attr_create,
    .set_scratchpad_mode = dnnl_primitive_attr_set_scratchpad_mode,
    .set_fpmath_mode = dnnl_primitive_attr_set_fpmath_mode_v2,
    .set_scales = dnnl_primitive_attr_set_scales,
    .set_zero_points = dnnl_primitive_attr_set_zero_points,
    .set_post_ops = dnnl_primitive_attr_set_post_ops,
    .destroy_attributes = dnnl_primitive_attr_destroy,

    .describe_convolution = dnnl_convolution_forward_primitive_desc_create,
    .describe_deconvolution = dnnl_deconvolution_forward_primitive_desc_create,
    .describe_lrn = dnnl_lrn_forward_primitive_desc_create,
    .describe_matmul = dnnl_matmul_primitive_desc_create,
    .describe_reorder = dnnl_reorder_primitive_desc_create,
    .query = dnnl_primitive_desc_query,
    .query_memory_desc = dnnl_primitive_desc_query_md,
    .destroy_primitive_desc = dnnl_primitive_desc_destroy,
    .create_primitive = dnnl_primitive_create,
    .execute = dnnl_primitive_execute,
    .destroy_primitive = dnnl_primitive_destroy,
};
