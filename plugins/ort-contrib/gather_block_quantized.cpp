// GatherBlockQuantized: a Gather from a table with a scale for each block. It reads the table where its file is mapped,
// and dequantizes only what it gathers.
#include <algorithm>
#include <array>
#include <vector>

#include "block_quantization.hpp"
#include "float_elements.hpp"
#include "operators.hpp"
#include "tenon/kit/packed.hpp"
#include "tenon/kit/small_float.hpp"
#include "tenon/kit/strides.hpp"

namespace tenon::ort_contrib {
namespace {
namespace block_gather {

enum Input : std::uint8_t { data, indices, scales, zero_points };

/// Bytes hold several values each, along the last axis. Every other type has one value in an element.
int value_bits(kit::Node node) {
  const DType dtype = node.input(data).dtype();
  return dtype == DType::uint8 ? static_cast<int>(node.integer("bits")) : bits_of(dtype);
}

std::int64_t values_per_element(kit::Node node) { return bits_of(node.input(data).dtype()) / value_bits(node); }

std::int64_t table_axis(kit::Node node, const char* name) {
  const std::int64_t axis = node.integer(name);
  const std::int64_t rank = node.input(data).rank();
  if (axis < -rank || axis >= rank) {
    kit::invalid(name, " ", axis, " is out of range for data of rank ", rank);
  }
  return axis < 0 ? axis + rank : axis;
}

void validate(kit::Node node) {
  const DType dtype = node.input(data).dtype();
  const std::int64_t bits = node.integer("bits");
  if (!is_float(dtype) || node.integer("block_size") != 0) {
    require_block_size(node);
  }
  if (is_float(dtype)) {
    if (node.input(zero_points)) {
      kit::invalid("data of type ", dtype, " has no zero_points");
    }
  } else if (bits != 4 && (dtype != DType::uint8 || (bits != 2 && bits != 8))) {
    kit::invalid("bits must be ", dtype == DType::uint8 ? "2, 4 or 8" : "4", " for data of type ", dtype, ", got ",
                 bits);
  }
}

void require_parameter_shapes(const kit::Rule& rule, const kit::Shape& table, std::size_t quantize_axis) {
  const std::int64_t block_size = rule.integer("block_size");
  const kit::Shape blocks = rule.require_rank("scales", scales, table.size());
  for (std::size_t axis = 0; axis < table.size(); ++axis) {
    if (axis == quantize_axis) {
      rule.require_equal("the blocks of scales and of data", blocks[axis],
                         block_size == 0 ? min(table[axis], 1) : (table[axis] + (block_size - 1)) / block_size);
    } else {
      const bool may_broadcast = is_float(rule.input(data).dtype());
      rule.require_equal("the other sizes of scales and data",
                         may_broadcast ? broadcast(blocks[axis], table[axis]) : blocks[axis], table[axis]);
    }
  }
  if (rule.input(zero_points)) {
    const kit::Shape given = rule.require_rank("zero_points", zero_points, table.size());
    for (std::size_t axis = 0; axis < table.size(); ++axis) {
      const std::int64_t packed = axis == quantize_axis ? values_per_element(rule) : 1;
      rule.require_equal("the sizes of zero_points and scales", given[axis], (blocks[axis] + (packed - 1)) / packed);
    }
  }
}

void infer(const kit::Rule& rule) {
  const std::int64_t gather_axis = table_axis(rule, "gather_axis");
  const std::int64_t quantize_axis = table_axis(rule, "quantize_axis");
  kit::Shape shape = rule.shape(data);
  const std::int64_t last = std::ssize(shape) - 1;
  if (rule.input(data).dtype() == DType::uint8 && (gather_axis != 0 || quantize_axis != last || last == 0)) {
    kit::invalid("uint8 data is gathered along its first axis and quantized along another, its last; got gather_axis ",
                 gather_axis, " and quantize_axis ", quantize_axis, " for rank ", shape.size());
  }
  shape.back() *= values_per_element(rule);
  require_parameter_shapes(rule, shape, quantize_axis);
  const kit::Shape chosen = rule.shape(indices);
  shape.insert(shape.erase(shape.begin() + gather_axis), chosen.begin(), chosen.end());
  rule.set_shape(0, shape);
}

/// The number that each code stands for.
std::array<float, 256> levels_of(DType dtype) {
  std::array<float, 256> levels{};
  for (int code = 0; code < 1 << bits_of(dtype); ++code) {
    levels[code] = is_float(dtype)
                       ? static_cast<float>(kit::SmallFloat::of(dtype).decode(static_cast<std::uint8_t>(code)))
                       : static_cast<float>(dtype == DType::int4 && code >= 8 ? code - 16 : code);
  }
  return levels;
}

/// The table is [outer, choices, slice] and the output [outer, indices, slice]. All sizes count values.
class Gather final : public kit::Prepared {
 public:
  explicit Gather(const kit::Preparation& node)
      : gather_axis_(table_axis(node, "gather_axis")),
        quantize_axis_(table_axis(node, "quantize_axis")),
        shape_(node.input(data).shape().begin(), node.input(data).shape().end()),
        bits_(value_bits(node)),
        levels_(levels_of(node.input(data).dtype())),
        default_zero_point_(node.input(data).dtype() == DType::uint8 ? levels_[1 << (bits_ - 1)] : 0) {
    const std::int64_t packed = values_per_element(node);
    shape_.back() *= packed;
    slice_ = kit::product(kit::Sizes(shape_).subspan(gather_axis_ + 1));
    block_size_ = node.integer("block_size") == 0 ? shape_[quantize_axis_] : node.integer("block_size");
    std::vector<std::int64_t> blocks(node.input(scales).shape().begin(), node.input(scales).shape().end());
    scale_strides_ = kit::broadcast_strides(blocks, blocks);
    // Each row of packed zero points starts on a byte.
    blocks.back() = (blocks.back() + packed - 1) / packed * packed;
    zero_point_strides_ = kit::contiguous_strides(blocks);
  }

  void run(const kit::Call& call) const override {
    constexpr std::int64_t values_per_thread = 8192;
    const std::int64_t count = call.input(indices).count();
    const auto gather = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      for (std::int64_t slice = begin; slice < end; ++slice) {
        const std::int64_t source = (slice / count * shape_[gather_axis_]) + choice(call.input(indices), slice % count);
        dequantize(call, source * slice_, slice * slice_);
      }
    };
    call.host().parallel_ranges(call.output().count() / slice_, values_per_thread / slice_, gather);
  }

 private:
  struct Parameters {
    float scale;
    float zero_point;
  };

  std::int64_t choice(kit::Tensor given, std::int64_t position) const {
    const std::int64_t index = given.dtype() == DType::int32 ? unaligned_element<std::int32_t>(given, position)
                                                             : unaligned_element<std::int64_t>(given, position);
    const std::int64_t size = shape_[gather_axis_];
    if (index < -size || index >= size) {
      kit::invalid("index ", index, " is out of range for axis ", gather_axis_, " of size ", size);
    }
    return index < 0 ? index + size : index;
  }

  float level(kit::Tensor codes, std::int64_t position) const {
    return levels_[kit::load_packed(codes.data(), position, bits_)];
  }

  Parameters parameters_at(const kit::Call& call, std::int64_t position) const {
    std::int64_t scale = 0;
    std::int64_t zero_point = 0;
    for (std::int64_t axis = std::ssize(shape_); axis-- > 0; position /= shape_[axis]) {
      const std::int64_t index = position % shape_[axis] / (axis == quantize_axis_ ? block_size_ : 1);
      scale += index * scale_strides_[axis];
      zero_point += index * zero_point_strides_[axis];
    }
    return {float_element(call.input(scales), scale),
            call.input(zero_points) ? level(call.input(zero_points), zero_point) : default_zero_point_};
  }

  /// How many values from this one on share its parameters.
  std::int64_t run_length(std::int64_t position) const {
    const std::int64_t along = position % shape_.back();
    const bool are_blocks_contiguous = quantize_axis_ + 1 == std::ssize(shape_);
    return are_blocks_contiguous ? std::min(block_size_ - (along % block_size_), shape_.back() - along) : 1;
  }

  void dequantize(const kit::Call& call, std::int64_t source, std::int64_t target) const {
    const kit::Tensor table = call.input(data);
    const kit::Tensor output = call.output();
    for (const std::int64_t slice_end = source + slice_; source < slice_end;) {
      const auto [scale, zero_point] = parameters_at(call, source);
      for (const std::int64_t end = std::min(slice_end, source + run_length(source)); source < end;
           ++source, ++target) {
        set_float_element(output, target, (level(table, source) - zero_point) * scale);
      }
    }
  }

  std::int64_t gather_axis_;
  std::int64_t quantize_axis_;
  std::vector<std::int64_t> shape_;
  int bits_;
  std::array<float, 256> levels_;
  float default_zero_point_;
  std::int64_t slice_;
  std::int64_t block_size_;
  kit::Strides scale_strides_;
  kit::Strides zero_point_strides_;
};

}  // namespace block_gather
}  // namespace

void add_gather_block_quantized(kit::Registry& registry) {
  registry.add(kit::Definition(domain, "GatherBlockQuantized",
                               "data: Q, indices: int32|int64, scales: T, zero_points?: Q -> output: T "
                               "where T: float32|float16|bfloat16, Q: int4|uint4|uint8|float8_e4m3fn|float8_e4m3fnuz|"
                               "float8_e5m2|float8_e5m2fnuz|float4_e2m1")
                   .attribute("gather_axis", 0)
                   .attribute("quantize_axis", 1)
                   .attribute("block_size", 128)
                   .attribute("bits", 4)
                   .validator(block_gather::validate)
                   .rule(block_gather::infer));
  const auto prepare = [](const kit::Preparation& node) { return std::make_unique<block_gather::Gather>(node); };
  registry.kernel({domain, "GatherBlockQuantized"}, {.prepare = prepare, .flags = TENON_KERNEL_UNALIGNED_CONSTANTS});
}

}  // namespace tenon::ort_contrib
