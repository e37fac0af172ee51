// Grows a region of element-wise nodes, and evaluates each on all 256 values.
#include "passes/lookup_table.hpp"

#include <algorithm>

#include "int8/parameters.hpp"
#include "int8/quantizers.hpp"
#include "simd/operation.hpp"
#include "tenon/kit/pattern.hpp"

namespace tenon::cpu {
namespace {

constexpr std::size_t most_members = 24;

class Tabulation {
 public:
  Tabulation(const kit::Graph& graph, kit::Tensor start, Quantization quantization)
      : graph_(graph), values_{start}, tables_(1) {
    for (std::int32_t integer = 0; integer < std::ssize(tables_.front()); ++integer) {
      tables_.front()[integer] = static_cast<float>(integer - quantization.zero_point) * quantization.scale;
    }
  }

  /// Adds one node, if any can be computed.
  bool grow() {
    for (std::size_t index = 0; index < values_.size() && members_.size() < most_members; ++index) {
      for (std::size_t reader = 0; reader < graph_.consumer_count(values_[index]); ++reader) {
        const kit::Node node = graph_.consumer(values_[index], reader);
        if (!holds(node) && add(node)) {
          return true;
        }
      }
    }
    return false;
  }

  /// Whether the newest value is the only one that is read outside, and is worth a lookup.
  bool is_table() const {
    const auto stays_inside = [&](kit::Tensor value) { return kit::is_read_only_by(graph_, value, members_); };
    const auto is_cheap = [](kit::Node node) {
      return node.is("QuantizeLinear") || node.is("DequantizeLinear") || node.is("Relu") || node.is("Clip");
    };
    // A matmul multiplies integers only if it finds its DequantizeLinear.
    if (members_.back().is("DequantizeLinear") && is_read_by_matmul(graph_, values_.back())) {
      return false;
    }
    return values_.back().dtype() == DType::float32 && std::all_of(values_.begin(), values_.end() - 1, stays_inside) &&
           !std::ranges::all_of(members_, is_cheap);
  }

  TableMatch match() const { return {tables_.back(), members_}; }

 private:
  bool holds(kit::Node node) const { return std::ranges::find(members_, node) != members_.end(); }

  /// One constant number. If it is stored quantized, its DequantizeLinear is added to the list.
  std::optional<float> number_in(kit::Node node, kit::Tensor operand, std::vector<kit::Node>& dequantizers) const {
    if (operand.dtype() != DType::float32 || !operand.is_sized() || operand.count() != 1) {
      return kit::scalar_constant(node, operand);
    }
    const std::optional<std::vector<float>> numbers = match_bias(graph_, node, operand, 1, dequantizers);
    return numbers ? std::optional(numbers->front()) : std::nullopt;
  }

  bool add(kit::Node node) {
    const std::optional<Operation> operation = find_operation(node);
    if (!operation || (operation->folds && node.input_count() != 2) || node.output().rank() != values_.front().rank() ||
        (node.output().dtype() != DType::float32 && !node.is("QuantizeLinear"))) {
      return false;
    }
    LookupTable result{};
    std::array<LookupTable, 3> constants{};
    std::vector<kit::Node> dequantizers;
    Arrays arrays{{}, result.data(), std::ssize(result), operation->alpha, operation->beta};
    for (std::size_t input = 0; input < operation->arity; ++input) {
      const auto known = std::ranges::find(values_, node.input(input));
      if (known != values_.end()) {
        arrays.operands.at(input) = tables_[known - values_.begin()].data();
      } else if (const std::optional<float> number = number_in(node, node.input(input), dequantizers)) {
        constants.at(input).fill(*number);
        arrays.operands.at(input) = constants.at(input).data();
      } else {
        return false;
      }
    }
    operation->loop(arrays);
    members_.insert(members_.end(), dequantizers.begin(), dequantizers.end());
    members_.push_back(node);
    values_.push_back(node.output());
    tables_.push_back(result);
    return true;
  }

  kit::Graph graph_;
  std::vector<kit::Node> members_;
  std::vector<kit::Tensor> values_;
  std::vector<LookupTable> tables_;  ///< That of an 8-bit value holds bytes.
};

}  // namespace

std::optional<TableMatch> match_table(const kit::Graph& graph, kit::Tensor value, Quantization quantization) {
  std::optional<TableMatch> longest;
  for (Tabulation tabulation(graph, value, quantization); tabulation.grow();) {
    if (tabulation.is_table()) {
      longest = tabulation.match();
    }
  }
  return longest;
}

}  // namespace tenon::cpu
