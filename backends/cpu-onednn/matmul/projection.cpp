// Recognises products by constant weights, and registers the kernels for single products.
#include "matmul/kernels.hpp"
#include "matmul/linear.hpp"
#include "patterns.hpp"
#include "quantized/kernels.hpp"

namespace tenon::cpu {

bool add_to_bias(Projection& projection, kit::Node node, kit::Tensor constant, float factor) {
  if (!constant.is_constant()) {
    return false;
  }
  const bool is_number = constant.count() == 1;
  if (!is_number && (constant.count() != projection.columns || constant.size(-1) != projection.columns)) {
    return false;
  }
  const std::vector<float> values = real_constant(node, constant);
  projection.bias.resize(projection.columns);
  for (std::size_t column = 0; column < projection.bias.size(); ++column) {
    projection.bias[column] += factor * values[is_number ? 0 : column];
  }
  return true;
}

bool multiplies_rows(kit::Node node) {
  return (node.is("MatMul") || (node.is("Gemm") && !node.flag("transA"))) && is_real(node.input(0).dtype());
}

std::optional<Projection> find_projection(kit::Node node, std::size_t member) {
  if (!multiplies_rows(node)) {
    return find_low_bit_projection(node, member);
  }
  const bool is_gemm = node.is("Gemm");
  const kit::Tensor weights = node.input(1);
  if (!weights.is_constant() || weights.rank() != 2 || weights.count() == 0) {
    return std::nullopt;
  }
  const bool is_transposed = is_gemm && node.flag("transB");
  const std::int64_t depth = weights.size(is_transposed ? 1 : 0);
  const std::int64_t columns = weights.size(is_transposed ? 0 : 1);
  const auto pack = [=](kit::Node owner) {
    return pack_real_weights({owner, member_of(owner, member).input(1), depth, columns, is_transposed});
  };
  Projection projection{depth, columns, pack, is_gemm ? node.real("alpha") : 1};
  if (node.input(2) && node.real("beta") != 0 && !add_to_bias(projection, node, node.input(2), node.real("beta"))) {
    return std::nullopt;
  }
  return projection;
}

void add_product_kernels(kit::Registry& registry) {
  const auto create = [](kit::Node node, void* /*backend*/) {
    std::optional<Projection> projection = find_projection(node, 0);
    return projection ? create_linear(node, {std::move(*projection)}) : create_fed_product();
  };
  for (const char* op : {"MatMul", "Gemm"}) {
    registry.kernel(op, {.supports = refuse_unless_real, .create = create});
  }
}

}  // namespace tenon::cpu
