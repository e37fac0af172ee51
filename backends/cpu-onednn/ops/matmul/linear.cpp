// Chooses the library for a linear layer.
#include "ops/matmul/linear.hpp"

#include <algorithm>
#include <utility>

#include "ops/matmul/linear_operands.hpp"
#include "ops/matmul_choice.hpp"

namespace tenon::cpu {
namespace {

/// Sizes that are not known yet count as a sentence of this many tokens in all.
constexpr std::int64_t usual_rows = 128;
/// With fewer, oneDNN takes longer to dequantize a block of weights than our kernels take to multiply by it.
constexpr std::int64_t least_dequantizing_rows = 64;

std::int64_t likely_rows(kit::Tensor input, std::int64_t depth) {
  return input.is_sized() ? std::max<std::int64_t>(input.count() / depth, 1) : usual_rows;
}

/// A decoder's one packing must suit single rows, so oneDNN gets such weights only if there are sure to be many.
KernelChoice choose_for_blocks(const Backend& backend, const KernelChoice& usual, const Projection& projection,
                               std::int64_t known_rows) {
  if (backend.insists_on_onednn()) {
    return usual;
  }
  const bool gains = usual.uses_bfloat16() && !projection.input.blocks && known_rows >= least_dequantizing_rows;
  return {gains && backend.allows_onednn() ? Library::onednn : Library::highway, usual.arithmetic, usual.reason};
}

}  // namespace

void Projection::add_to_bias(const std::vector<float>& numbers, float factor) {
  bias.resize(columns);
  for (std::int64_t column = 0; column < columns; ++column) {
    bias[column] += factor * numbers[column];
  }
}

KernelChoice choose_for_linear(const Backend& backend, kit::Tensor input, std::span<const Projection> projections) {
  const Projection& first = projections.front();
  const Workload workload{
      .dtype = first.input.form == LinearInput::Form::floats ? input.dtype() : DType::uint8,
      .rows = likely_rows(input, first.depth),
      .columns = first.columns,
      .depth = first.depth,
      .is_exact = std::ranges::any_of(projections, &Projection::is_exact),
  };
  const KernelChoice usual = choose_for_matmul(backend, workload);
  return first.pack_blocks ? choose_for_blocks(backend, usual, first, input.is_sized() ? workload.rows : 0) : usual;
}

std::unique_ptr<kit::Kernel> create_linear(kit::Node node, const Backend& backend,
                                           std::vector<Projection> projections) {
  const Projection& first = projections.front();
  KernelChoice choice = choose_for_linear(backend, node.input(0), projections);
  if (choice.uses_onednn()) {
    if (auto kernel = create_onednn_linear(node, projections, choice, likely_rows(node.input(0), first.depth))) {
      return kernel;
    }
    choice = without_onednn(backend, choice);
  }
  if (first.input.blocks) {
    choice.arithmetic = Arithmetic::int8;
  } else if (first.pack_blocks) {
    choice = in_float32(choice, "quantized weights");
  }
  return create_highway_linear(node, std::move(projections), choice);
}

}  // namespace tenon::cpu
