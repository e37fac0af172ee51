// Recognises the products of quantised models: dynamic, QDQ, and QLinearMatMul.
#include <cmath>
#include <cstring>

#include "patterns.hpp"
#include "quantized/block_weights.hpp"
#include "quantized/integer_weights.hpp"
#include "quantized/kernels.hpp"
#include "tenon/kit/packed.hpp"

namespace tenon::cpu {
namespace {

bool is_nibble(DType dtype) { return dtype == DType::int4 || dtype == DType::uint4; }

/// The elements of a constant of at most 8 bits, or of int32. An omitted one holds zeros.
class Codes {
 public:
  Codes(kit::Node node, kit::Tensor constant)
      : data_(constant ? node.constant_unaligned(constant) : nullptr),
        bits_(constant ? bits_of(constant.dtype()) : 0),
        is_signed_(constant && is_signed(constant.dtype())),
        is_single_(constant && constant.count() == 1) {}

  /// One element stands for all.
  std::int32_t operator[](std::int64_t index) const {
    index = is_single_ ? 0 : index;
    std::int32_t code = 0;
    if (bits_ == 32) {
      std::memcpy(&code, data_ + index * sizeof code, sizeof code);
    } else if (bits_ > 0) {
      code = is_signed_ ? kit::load_packed_signed(data_, index, bits_) : kit::load_packed(data_, index, bits_);
    }
    return code;
  }

 private:
  const std::byte* data_;
  int bits_;
  bool is_signed_;
  bool is_single_;
};

/// Whether a value is a constant number, or a constant list of one for each column.
bool is_per_column(kit::Tensor value, std::int64_t columns) {
  return value.is_constant() && (value.count() == 1 || (value.count() == columns && value.size(-1) == columns));
}

/// `scales` holds one number, one for each column, or none for int32 results.
std::unique_ptr<Weights> pack_per_column(const ConstantMatrix& matrix, std::vector<float> scales,
                                         kit::Tensor zero_point) {
  if (scales.size() == 1) {
    scales.resize(matrix.columns, float{scales.front()});
  }
  const Codes given(matrix.node, zero_point);
  std::vector<std::int32_t> zero_points(matrix.columns);
  for (std::int64_t column = 0; column < matrix.columns; ++column) {
    zero_points[column] = given[column];
  }
  return pack_integer_weights(matrix, std::move(scales), std::move(zero_points));
}

/// The DequantizeLinear of constants that makes a value for one reader.
kit::Node constant_dequantizer(const kit::Graph& graph, kit::Tensor value) {
  const kit::Node node = private_producer(graph, value);
  const bool is_constant = node.is("DequantizeLinear") && node.input(0).is_constant() && node.input(0).count() > 0 &&
                           node.input(1).is_constant() && is_real(node.input(1).dtype()) &&
                           (!node.input(2) || node.input(2).is_constant());
  return is_constant ? node : kit::Node();
}

/// The scale, if every element of the value is an 8-bit difference times one constant scale.
std::optional<float> step_of(const kit::Graph& graph, kit::Tensor value) {
  const kit::Node node = graph.producer(value);
  if (!node.is("DequantizeLinear") || !is_code(node.input(0).dtype()) || value.dtype() != DType::float32 ||
      node.input(1).dtype() != DType::float32) {
    return std::nullopt;
  }
  const std::optional<float> scale = scalar_constant(node, node.input(1));
  return scale && std::isnormal(*scale) && std::isfinite(*scale * 256) ? scale : std::nullopt;
}

/// Rewrites weights whose parameters serve a whole matrix, a column, or `given_block` rows of a column.
std::unique_ptr<Weights> pack_as_blocks(kit::Node node, const ConstantMatrix& source, std::int64_t given_block) {
  constexpr std::int64_t preferred_block = 128;
  const std::int64_t depth = source.depth;
  const std::int64_t columns = source.columns;
  const std::int64_t divisor = std::clamp<std::int64_t>(depth & -depth, 16, preferred_block);
  BlockMatrix matrix{depth, columns, bits_of(source.tensor.dtype()), given_block > 0 ? given_block : divisor};
  const std::int64_t blocks = divide_up(depth, matrix.block);
  const int middle = 1 << (matrix.bits - 1);
  const int shift = is_signed(source.tensor.dtype()) ? middle : 0;
  const Codes codes(node, source.tensor);
  const Codes zero_points(node, node.input(2));
  const std::vector<float> scales = real_constant(node, node.input(1));

  std::vector<std::byte> packed(columns * blocks * matrix.block * matrix.bits / 8);
  matrix.scales.resize(columns * blocks);
  matrix.zero_points.resize(columns * blocks);
  node.host().parallel_ranges(columns, 64, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    for (std::int64_t block = 0; block < blocks; ++block) {
      for (std::int64_t column = begin; column < end; ++column) {
        const std::int64_t blockwise = source.is_transposed ? column * blocks + block : block * columns + column;
        const std::int64_t parameter = given_block > 0 ? blockwise : column;
        matrix.scales[column * blocks + block] = scales[scales.size() == 1 ? 0 : parameter];
        matrix.zero_points[column * blocks + block] = static_cast<float>(zero_points[parameter] + shift);
        for (std::int64_t row = block * matrix.block; row < std::min(depth, (block + 1) * matrix.block); ++row) {
          const int code = codes[source.is_transposed ? column * depth + row : row * columns + column] + shift;
          kit::store_packed(packed.data(), column * blocks * matrix.block + row, matrix.bits, code);
        }
      }
    }
  });
  node.evict(source.tensor);
  if (std::count(matrix.zero_points.begin(), matrix.zero_points.end(), middle) == columns * blocks) {
    matrix.zero_points.clear();
  }
  matrix.codes = packed.data();
  return pack_block_weights(matrix, node.host());
}

/// Gemm's third input, as a constant or as a DequantizeLinear of a constant list.
bool take_bias(const kit::Graph& graph, kit::Node gemm, ProjectionMatch& match) {
  Projection& projection = match.projection;
  const kit::Node node = constant_dequantizer(graph, gemm.input(2));
  if (!node) {
    return add_to_bias(projection, gemm, gemm.input(2), gemm.real("beta"));
  }
  const kit::Tensor given = node.input(0);
  if (given.rank() != 1 || node.integer("block_size") != 0 ||
      (given.dtype() != DType::int32 && !is_code(given.dtype()))) {
    return false;
  }
  const Codes codes(node, given);
  const Codes zero_points(node, node.input(2));
  const std::vector<float> scales = real_constant(node, node.input(1));
  for (std::int64_t column = 0; column < projection.columns; ++column) {
    const auto difference = static_cast<float>(std::int64_t{codes[column]} - zero_points[column]);
    projection.bias.push_back(gemm.real("beta") * difference * scales[scales.size() == 1 ? 0 : column]);
  }
  match.members.push_back(node);
  return is_per_column(given, projection.columns);
}

bool is_number(kit::Tensor value) { return value.is_sized() && value.count() == 1; }

std::optional<Projection> find_requantized_projection(kit::Node node) {
  const kit::Tensor weights = node.input(3);
  const kit::Tensor zero_point = node.input(7);
  const std::optional<float> step = scalar_constant(node, node.input(6));
  if (!weights.is_constant() || weights.rank() != 2 || weights.count() == 0 || !is_code(weights.dtype()) ||
      !is_code(node.input(0).dtype()) || !is_code(zero_point.dtype()) || node.input(1).dtype() != DType::float32 ||
      !is_number(node.input(1)) || !is_number(node.input(2)) || !is_per_column(node.input(4), weights.size(1)) ||
      !is_per_column(node.input(5), weights.size(1)) || !step || !std::isnormal(1 / *step) ||
      !is_per_column(zero_point, 1)) {
    return std::nullopt;
  }
  const auto pack = [](kit::Node owner) {
    const kit::Tensor codes = owner.input(3);
    return pack_per_column({owner, codes, codes.size(0), codes.size(1)}, real_constant(owner, owner.input(4)),
                           owner.input(5));
  };
  Projection projection{weights.size(0), weights.size(1), pack};
  projection.input.form = LinearInput::Form::codes;
  projection.output_coding = coding_of(zero_point.dtype(), *step, Codes(node, zero_point)[0]);
  return projection;
}

bool is_integer_projection(kit::Node node) {
  const kit::Tensor weights = node.input(1);
  return node.is("MatMulInteger") && weights.is_constant() && weights.rank() == 2 && weights.count() > 0 &&
         (!node.input(2) || is_number(node.input(2))) &&
         (!node.input(3) || is_per_column(node.input(3), weights.size(1)));
}

void add_integer_product_kernel(kit::Registry& registry) {
  const auto supports = [](kit::Node node) {
    return is_integer_projection(node) ? kit::Refusal() : "takes a constant matrix, and one zero point for the input";
  };
  const auto create = [](kit::Node node, void* /*backend*/) {
    const auto pack = [](kit::Node owner) {
      const kit::Tensor codes = owner.input(1);
      return pack_per_column({owner, codes, codes.size(0), codes.size(1)}, {}, owner.input(3));
    };
    Projection projection{node.input(1).size(0), node.input(1).size(1), pack};
    projection.input.form = LinearInput::Form::unscaled_codes;
    return create_linear(node, {projection});
  };
  registry.kernel("MatMulInteger", {.supports = supports, .create = create});
}

void add_requantized_product_kernel(kit::Registry& registry) {
  const auto supports = [](kit::Node node) {
    return find_requantized_projection(node) ? kit::Refusal()
                                             : "takes a constant matrix of 8-bit integers, one float32 scale for the "
                                               "input, and a constant one for the output";
  };
  const auto create = [](kit::Node node, void* /*backend*/) {
    return create_linear(node, {find_requantized_projection(node).value()});
  };
  registry.kernel("QLinearMatMul", {.supports = supports, .create = create});
}

}  // namespace

void add_quantized_product_kernels(kit::Registry& registry) {
  add_integer_product_kernel(registry);
  add_requantized_product_kernel(registry);
}

std::optional<ProjectionMatch> match_dequantized_product(const kit::Graph& graph, kit::Node node,
                                                         std::size_t first_member) {
  const kit::Node dequantizer = multiplies_rows(node) ? constant_dequantizer(graph, node.input(1)) : kit::Node();
  const kit::Tensor codes = dequantizer ? dequantizer.input(0) : kit::Tensor();
  if (!codes || codes.rank() != 2 || (!is_code(codes.dtype()) && !is_nibble(codes.dtype()))) {
    return std::nullopt;
  }
  const bool is_transposed = node.is("Gemm") && node.flag("transB");
  const std::int64_t column_axis = is_transposed ? 0 : 1;
  const std::int64_t depth = codes.size(1 - column_axis);
  const std::int64_t columns = codes.size(column_axis);
  const bool is_per_tensor = dequantizer.input(1).count() == 1;
  const std::int64_t block = is_per_tensor ? 0 : dequantizer.integer("block_size");
  if (!is_per_tensor && (dequantizer.integer("axis") == column_axis ? block != 0 : !is_block_size(block))) {
    return std::nullopt;
  }

  // The model multiplies floats, whose sum cannot wrap.
  const bool fits_int32 = is_code(codes.dtype()) && block == 0 && depth <= most_int8_terms;
  const std::optional<float> step = fits_int32 ? step_of(graph, node.input(0)) : std::nullopt;
  const auto pack = [=](kit::Node owner) {
    const kit::Node source = owner.member(first_member);
    const ConstantMatrix matrix{source, source.input(0), depth, columns, is_transposed};
    return step ? pack_per_column(matrix, real_constant(source, source.input(1)), source.input(2))
                : pack_as_blocks(source, matrix, block);
  };
  Projection projection{depth, columns, pack, node.is("Gemm") ? node.real("alpha") : 1};
  ProjectionMatch match{std::move(projection), {dequantizer}, {node.input(0)}};
  if (step) {
    match.projection.input = {LinearInput::Form::multiples, *step};
    match.projection.scale *= *step;
  }
  if (node.input(2) && !take_bias(graph, node, match)) {
    return std::nullopt;
  }
  match.members.push_back(node);
  return match;
}

std::optional<ProjectionMatch> match_integer_product(const kit::Graph& graph, kit::Node node,
                                                     std::size_t first_member) {
  if (!is_integer_projection(node)) {
    return std::nullopt;
  }
  const std::int64_t depth = node.input(1).size(0);
  const std::int64_t columns = node.input(1).size(1);
  const kit::Node cast = graph.sole_consumer(node.output());
  const kit::Node scaling = cast.is("Cast") ? graph.sole_consumer(cast.output()) : kit::Node();
  if (!scaling.is("Mul") || cast.output().dtype() != DType::float32) {
    return std::nullopt;
  }

  // The scale is the input's, which may be fed, times the weights'.
  std::vector<kit::Node> members{node, cast};
  kit::Tensor input_scale = other_input(scaling, cast.output());
  std::vector<float> weight_scales{1.0F};
  const kit::Node joint = private_producer(graph, input_scale);
  if (is_per_column(input_scale, columns)) {
    weight_scales = real_constant(node, std::exchange(input_scale, {}));
  } else if (joint.is("Mul")) {
    const kit::Tensor of_weights = joint.input(joint.input(0).is_constant() ? 0 : 1);
    if (is_per_column(of_weights, columns)) {
      weight_scales = real_constant(node, of_weights);
      input_scale = other_input(joint, of_weights);
      members.push_back(joint);
    }
  }
  if (input_scale && (!is_number(input_scale) || input_scale == cast.output())) {
    return std::nullopt;
  }
  members.push_back(scaling);
  const auto pack = [=](kit::Node owner) {
    const kit::Node product = owner.member(first_member);
    return pack_per_column({product, product.input(1), depth, columns}, weight_scales, product.input(3));
  };
  Projection projection{depth, columns, pack};
  projection.input.form = LinearInput::Form::codes;
  return ProjectionMatch{std::move(projection), std::move(members), {node.input(0), input_scale, node.input(2)}};
}

}  // namespace tenon::cpu
