// Describes memory and primitives to oneDNN. All of these are cheap to copy, except Attributes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "onednn/library.hpp"
#include "tenon/dtype.hpp"
#include "tenon/kit/host.hpp"

namespace tenon::cpu::onednn {

using Dims = std::vector<std::int64_t>;

/// The sizes, element type and format of an operand. One that is made by default stands for an absent operand.
class MemoryDesc {
 public:
  MemoryDesc() = default;
  /// Strides count elements.
  MemoryDesc(const Dims& sizes, DType dtype, const Dims& strides);
  explicit MemoryDesc(const_dnnl_memory_desc_t borrowed);

  static MemoryDesc row_major(const Dims& sizes, DType dtype);
  /// For sizes of [N, C, spatial...].
  static MemoryDesc channels_last(const Dims& sizes, DType dtype);
  /// Leaves the format to the primitive.
  static MemoryDesc any(const Dims& sizes, DType dtype);

  std::size_t bytes() const;
  bool operator==(const MemoryDesc& other) const;
  const_dnnl_memory_desc_t raw() const { return handle_.get(); }

 private:
  static MemoryDesc tagged(const Dims& sizes, DType dtype, dnnl_format_tag_t tag);
  void adopt(dnnl_memory_desc_t made) { handle_.reset(made, Destroyer<&Api::destroy_memory_desc>()); }

  std::shared_ptr<dnnl_memory_desc> handle_;
};

/// They leave scratch memory to the caller, without which a primitive cannot run twice at once, and keep float32 exact
/// whatever the environment asks of oneDNN.
class Attributes {
 public:
  Attributes();

  /// `mask` has a bit for each axis along which the numbers vary, and `groups` the elements that share one. They are
  /// then an argument of each run: DNNL_ARG_ATTR_SCALES | role, or DNNL_ARG_ATTR_ZERO_POINTS | role.
  void set_scales(int role, int mask, const Dims& groups = {}, DType dtype = DType::float32);
  void set_zero_points(int role, int mask, const Dims& groups = {}, DType dtype = DType::int32);
  /// Has integer weights dequantized to this type, float32 or bfloat16, and multiplied in it.
  void decompress_weights(DType dtype);

  /// Adds what the output held before the run.
  void append_sum();
  void append_eltwise(dnnl_alg_kind_t algorithm, float alpha = 0, float beta = 0);
  /// Gives the role of the operand.
  int append_binary(dnnl_alg_kind_t algorithm, const MemoryDesc& operand);

  const_dnnl_primitive_attr_t raw() const { return handle_.get(); }

 private:
  void commit_post_op(dnnl_status_t appended);

  std::unique_ptr<dnnl_primitive_attr, Destroyer<&Api::destroy_attributes>> handle_;
  std::unique_ptr<dnnl_post_ops, Destroyer<&Api::destroy_post_ops>> post_ops_;
};

struct OperandDescs {
  MemoryDesc source;
  MemoryDesc weights;
  MemoryDesc bias;
  MemoryDesc destination;
};

/// One entry for each spatial axis. A dilation of 1 is none, as in ONNX.
struct WindowDesc {
  Dims strides;
  Dims dilations;
  Dims pads_begin;
  Dims pads_end;
};

/// An operation with the implementation that oneDNN chose for it and for the host's threads. It tests as false if
/// oneDNN has none.
class PrimitiveDesc {
 public:
  PrimitiveDesc() = default;

  static PrimitiveDesc matmul(kit::Host host, const OperandDescs& operands, const Attributes& attributes);
  /// One that runs on the thread that calls it, which may be a task of the host's pool.
  static PrimitiveDesc serial_matmul(const OperandDescs& operands, const Attributes& attributes);
  static PrimitiveDesc convolution(kit::Host host, const OperandDescs& operands, const WindowDesc& window,
                                   bool transposed, const Attributes& attributes);
  static PrimitiveDesc lrn(kit::Host host, const MemoryDesc& images, std::int64_t size, float alpha, float beta,
                           float bias);
  static PrimitiveDesc reorder(kit::Host host, const MemoryDesc& source, const MemoryDesc& destination);

  explicit operator bool() const { return handle_ != nullptr; }
  /// The format that it chose for DNNL_ARG_WEIGHTS, or for any other role.
  MemoryDesc operand(int role) const { return MemoryDesc(raw_operand(role)); }
  /// Such as "brg_matmul:avx512_core".
  std::string_view implementation() const;
  /// Whether that is one of oneDNN's plain loops, which are hundreds of times slower than its other code.
  bool is_reference() const;
  int threads() const { return threads_; }

  const_dnnl_primitive_desc_t raw() const { return handle_.get(); }
  const_dnnl_memory_desc_t raw_operand(int role) const;

 private:
  static PrimitiveDesc matmul(int threads, const OperandDescs& operands, const Attributes& attributes);
  PrimitiveDesc(int threads, const std::function<dnnl_status_t(dnnl_primitive_desc_t*)>& create);

  std::shared_ptr<dnnl_primitive_desc> handle_;
  int threads_ = 1;
};

}  // namespace tenon::cpu::onednn
