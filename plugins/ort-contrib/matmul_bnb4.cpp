// MatMulBnb4: a matmul with the 4-bit weights of bitsandbytes. The matrix [N, K] is flattened before it is cut into
// blocks, so a block may span rows.
#include "block_quantization.hpp"
#include "float_elements.hpp"
#include "operators.hpp"
#include "tenon/kit/codebooks.hpp"
#include "tenon/kit/packed.hpp"

namespace tenon::ort_contrib {
namespace {
namespace bnb4 {

const char* depth_name(kit::Node node) { return node.flag("transB") ? "K" : "N"; }
const char* columns_name(kit::Node node) { return node.flag("transB") ? "N" : "K"; }

void validate(kit::Node node) {
  require_size_attribute(node, "K");
  require_size_attribute(node, "N");
  require_block_size(node);
  if (const std::int64_t type = node.integer("quant_type"); type != 0 && type != 1) {
    kit::invalid("quant_type must be 0 for FP4 or 1 for NF4, got ", type);
  }
}

void infer(const kit::Rule& rule) {
  const std::int64_t count = rule.integer("K") * rule.integer("N");
  const std::int64_t block_size = rule.integer("block_size");
  rule.require_equal(kit::message("the input's last size and ", depth_name(rule)).c_str(), rule.size(0, -1),
                     rule.integer(depth_name(rule)));
  rule.require_equal("the elements of weight and the attributes", element_count(rule, 1), (count + 1) / 2);
  rule.require_equal("the elements of absmax and the attributes", element_count(rule, 2),
                     (count + block_size - 1) / block_size);
  kit::Shape output = rule.shape(0);
  output.back() = rule.number(rule.integer(columns_name(rule)));
  rule.set_shape(0, output);
}

std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) {
  const std::int64_t depth = node.integer(depth_name(node));
  const std::int64_t column_stride = node.flag("transB") ? node.integer("K") : 1;
  const std::int64_t step_stride = node.flag("transB") ? 1 : node.integer("K");
  const std::int64_t block_size = node.integer("block_size");
  const kit::Codebook* const codebook = node.flag("quant_type") ? &kit::nf4_codebook : &kit::fp4_codebook;
  const auto expand = [=](const kit::Call& call, std::int64_t column, float* weights) {
    for (std::int64_t step = 0; step < depth; ++step) {
      const std::int64_t position = (column * column_stride) + (step * step_stride);
      // The first code of a byte is in its high half.
      const std::uint8_t code = kit::load_packed(call.input(1).data(), position ^ 1, 4);
      weights[step] = (*codebook)[code] * float_element(call.input(2), position / block_size);
    }
  };
  return prepare_packed_matmul(node, {depth, node.integer(columns_name(node)), expand});
}

}  // namespace bnb4
}  // namespace

void add_matmul_bnb4(kit::Registry& registry) {
  registry.add(kit::Definition(domain, "MatMulBnb4",
                               "input: T, weight: uint8, absmax: T -> output: T where T: float32|float16|bfloat16")
                   .required("K", TENON_ATTRIBUTE_INT)
                   .required("N", TENON_ATTRIBUTE_INT)
                   .required("block_size", TENON_ATTRIBUTE_INT)
                   .required("quant_type", TENON_ATTRIBUTE_INT)
                   .attribute("transB", 1)
                   .attribute("training_mode", 0)
                   .validator(bnb4::validate)
                   .rule(bnb4::infer));
  registry.kernel({domain, "MatMulBnb4"}, {.prepare = bnb4::prepare, .flags = TENON_KERNEL_UNALIGNED_CONSTANTS});
}

}  // namespace tenon::ort_contrib
