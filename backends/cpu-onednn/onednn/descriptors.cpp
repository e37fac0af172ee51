// Owns the descriptors of oneDNN's C API.
#include "onednn/descriptors.hpp"

#include <array>

namespace tenon::cpu::onednn {
namespace {

dnnl_data_type_t data_type(DType dtype) {
  switch (dtype) {
    case DType::float32: return dnnl_f32;
    case DType::float16: return dnnl_f16;
    case DType::bfloat16: return dnnl_bf16;
    case DType::int32: return dnnl_s32;
    case DType::int8: return dnnl_s8;
    case DType::uint8: return dnnl_u8;
    case DType::int4: return dnnl_s4;
    case DType::uint4: return dnnl_u4;
    default: kit::unsupported("oneDNN has no elements of type ", dtype);
  }
}

int rank_of(const Dims& sizes) { return static_cast<int>(sizes.size()); }

}  // namespace

MemoryDesc::MemoryDesc(const Dims& sizes, DType dtype, const Dims& strides) {
  dnnl_memory_desc_t made = nullptr;
  check(api().describe_by_strides(&made, rank_of(sizes), sizes.data(), data_type(dtype),
                                  strides.empty() ? nullptr : strides.data()),
        "describe an operand");
  adopt(made);
}

MemoryDesc::MemoryDesc(const_dnnl_memory_desc_t borrowed) {
  dnnl_memory_desc_t made = nullptr;
  check(api().clone_memory_desc(&made, borrowed), "copy the description of an operand");
  adopt(made);
}

MemoryDesc MemoryDesc::tagged(const Dims& sizes, DType dtype, dnnl_format_tag_t tag) {
  dnnl_memory_desc_t made = nullptr;
  check(api().describe_by_tag(&made, rank_of(sizes), sizes.data(), data_type(dtype), tag), "describe an operand");
  MemoryDesc described;
  described.adopt(made);
  return described;
}

MemoryDesc MemoryDesc::row_major(const Dims& sizes, DType dtype) { return {sizes, dtype, {}}; }

MemoryDesc MemoryDesc::channels_last(const Dims& sizes, DType dtype) {
  constexpr std::array tags{dnnl_nwc, dnnl_nhwc, dnnl_ndhwc};
  return tagged(sizes, dtype, tags.at(sizes.size() - 3));
}

MemoryDesc MemoryDesc::any(const Dims& sizes, DType dtype) { return tagged(sizes, dtype, dnnl_format_tag_any); }

std::size_t MemoryDesc::bytes() const { return api().memory_bytes(raw()); }

bool MemoryDesc::operator==(const MemoryDesc& other) const { return api().equal_memory_descs(raw(), other.raw()) != 0; }

Attributes::Attributes() {
  dnnl_primitive_attr_t attributes = nullptr;
  check(api().create_attributes(&attributes), "make attributes");
  handle_.reset(attributes);
  dnnl_post_ops_t post_ops = nullptr;
  check(api().create_post_ops(&post_ops), "make post-ops");
  post_ops_.reset(post_ops);
  check(api().set_scratchpad_mode(attributes, dnnl_scratchpad_mode_user), "leave scratch memory to its caller");
  check(api().set_fpmath_mode(attributes, dnnl_fpmath_mode_strict, 0), "keep float32 exact");
}

void Attributes::set_scales(int role, int mask, const Dims& groups, DType dtype) {
  check(api().set_scales(handle_.get(), role, mask, rank_of(groups), groups.data(), data_type(dtype)), "take scales");
}

void Attributes::set_zero_points(int role, int mask, const Dims& groups, DType dtype) {
  check(api().set_zero_points(handle_.get(), role, mask, rank_of(groups), groups.data(), data_type(dtype)),
        "take zero points");
}

void Attributes::decompress_weights(DType dtype) {
  const dnnl_fpmath_mode_t mode = dtype == DType::bfloat16 ? dnnl_fpmath_mode_bf16 : dnnl_fpmath_mode_strict;
  check(api().set_fpmath_mode(handle_.get(), mode, /*apply_to_int=*/1), "decompress weights");
}

void Attributes::append_sum() { commit_post_op(api().append_sum(post_ops_.get(), 1, 0, dnnl_data_type_undef)); }

void Attributes::append_eltwise(dnnl_alg_kind_t algorithm, float alpha, float beta) {
  commit_post_op(api().append_eltwise(post_ops_.get(), algorithm, alpha, beta));
}

int Attributes::append_binary(dnnl_alg_kind_t algorithm, const MemoryDesc& operand) {
  const int position = api().count_post_ops(post_ops_.get());
  commit_post_op(api().append_binary(post_ops_.get(), algorithm, operand.raw()));
  return DNNL_ARG_ATTR_MULTIPLE_POST_OP(position) | DNNL_ARG_SRC_1;
}

void Attributes::commit_post_op(dnnl_status_t appended) {
  check(appended, "append a post-op");
  check(api().set_post_ops(handle_.get(), post_ops_.get()), "take post-ops");
}

PrimitiveDesc::PrimitiveDesc(int threads, const std::function<dnnl_status_t(dnnl_primitive_desc_t*)>& create)
    : threads_(threads) {
  const LockingCall describing;
  api().set_max_concurrency(threads_);
  dnnl_primitive_desc_t made = nullptr;
  // It calls sizes that pass its own limits invalid.
  if (const dnnl_status_t status = create(&made); status != dnnl_unimplemented && status != dnnl_invalid_arguments) {
    check(status, "describe a primitive");
    handle_.reset(made, Destroyer<&Api::destroy_primitive_desc>());
  }
}

PrimitiveDesc PrimitiveDesc::matmul(kit::Host host, const OperandDescs& operands, const Attributes& attributes) {
  return matmul(host.thread_count(), operands, attributes);
}

PrimitiveDesc PrimitiveDesc::serial_matmul(const OperandDescs& operands, const Attributes& attributes) {
  return matmul(1, operands, attributes);
}

PrimitiveDesc PrimitiveDesc::matmul(int threads, const OperandDescs& operands, const Attributes& attributes) {
  return {threads, [&](dnnl_primitive_desc_t* made) {
            return api().describe_matmul(made, engine(), operands.source.raw(), operands.weights.raw(),
                                         operands.bias.raw(), operands.destination.raw(), attributes.raw());
          }};
}

PrimitiveDesc PrimitiveDesc::convolution(kit::Host host, const OperandDescs& operands, const WindowDesc& window,
                                         bool transposed, const Attributes& attributes) {
  Dims gaps = window.dilations;
  for (std::int64_t& gap : gaps) {
    --gap;
  }
  const auto describe = transposed ? api().describe_deconvolution : api().describe_convolution;
  return {host.thread_count(), [&](dnnl_primitive_desc_t* made) {
            return describe(made, engine(), dnnl_forward_inference,
                            transposed ? dnnl_deconvolution_direct : dnnl_convolution_direct, operands.source.raw(),
                            operands.weights.raw(), operands.bias.raw(), operands.destination.raw(),
                            window.strides.data(), gaps.data(), window.pads_begin.data(), window.pads_end.data(),
                            attributes.raw());
          }};
}

PrimitiveDesc PrimitiveDesc::lrn(kit::Host host, const MemoryDesc& images, std::int64_t size, float alpha, float beta,
                                 float bias) {
  return {host.thread_count(), [&](dnnl_primitive_desc_t* made) {
            return api().describe_lrn(made, engine(), dnnl_forward_inference, dnnl_lrn_across_channels, images.raw(),
                                      images.raw(), size, alpha, beta, bias, Attributes().raw());
          }};
}

PrimitiveDesc PrimitiveDesc::reorder(kit::Host host, const MemoryDesc& source, const MemoryDesc& destination) {
  return {host.thread_count(), [&](dnnl_primitive_desc_t* made) {
            return api().describe_reorder(made, source.raw(), engine(), destination.raw(), engine(),
                                          Attributes().raw());
          }};
}

std::string_view PrimitiveDesc::implementation() const {
  const char* name = nullptr;
  check(api().query(raw(), dnnl_query_impl_info_str, 0, static_cast<void*>(&name)), "name an implementation");
  return name;
}

bool PrimitiveDesc::is_reference() const {
  const std::string_view name = implementation();
  return name.starts_with("ref") || name.find("+ref") != std::string_view::npos;
}

const_dnnl_memory_desc_t PrimitiveDesc::raw_operand(int role) const {
  return api().query_memory_desc(raw(), dnnl_query_exec_arg_md, role);
}

}  // namespace tenon::cpu::onednn
