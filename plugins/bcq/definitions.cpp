// The operators' schemas, validators and shape rules. The kernels check nothing that these do.
#include "operators.hpp"
#include "tenon/kit/definition.hpp"

namespace tenon::bcq {
namespace {

void validate_hidden_size(kit::Node node) {
  if (node.integer("hidden_size") < 0) {
    kit::invalid("hidden_size must be at least 0, got ", node.integer("hidden_size"));
  }
}

void validate_fully_connected(kit::Node node) {
  validate_hidden_size(node);
  if (const std::string_view activation = node.text("activation"); activation != "none" && activation != "relu") {
    kit::invalid(R"(activation must be "none" or "relu", got ")", activation, "\"");
  }
}

void validate_gather(kit::Node node) {
  validate_hidden_size(node);
  if (node.integer("axis") != 0 && node.integer("axis") != 1) {
    kit::invalid("axis must be 0 or 1, got ", node.integer("axis"));
  }
}

/// Requires that the three inputs describe one matrix, and returns its shape.
kit::Shape matrix_shape(const kit::Rule& rule, std::size_t scales, std::size_t binary, std::size_t clusters) {
  rule.require_equal("the columns of clusters and (bits, rows)", rule.require_rank("clusters", clusters, 2)[1], 2);
  kit::Dim rows = rule.number(0);
  kit::Dim planes = rule.number(0);
  for (std::int64_t cluster = 0; cluster < rule.input(clusters).size(0); ++cluster) {
    const kit::Dim bits = rule.element(clusters, 2 * cluster);
    const kit::Dim run = rule.element(clusters, (2 * cluster) + 1);
    rule.require_at_least("the bits of a cluster", bits, 1);
    rule.require_at_least("the rows of a cluster", run, 0);
    rows += run;
    planes += bits * run;
  }
  const kit::Dim columns = rule.number(rule.integer("hidden_size"));
  const kit::Shape words = rule.require_rank("binary", binary, 2);
  rule.require_equal("the planes of scales and clusters", rule.require_rank("scales", scales, 1)[0], planes);
  rule.require_equal("the planes of binary and clusters", words[0], planes);
  rule.require_equal("the words of binary and hidden_size", words[1], (columns + 31) / 32);
  return {rows, columns};
}

void infer_fully_connected(const kit::Rule& rule) {
  namespace input = fully_connected;
  const kit::Shape matrix = matrix_shape(rule, input::scales, input::binary, input::clusters);
  const kit::Shape x = rule.require_rank("x", input::x, 2);
  rule.require_equal("the rows of x and hidden_size", x[0], matrix[1]);
  if (rule.input(input::bias)) {
    rule.require_equal("the rows of bias and clusters", rule.require_rank("bias", input::bias, 1)[0], matrix[0]);
  }
  rule.set_shape(0, {matrix[0], x[1]});
}

void infer_gather(const kit::Rule& rule) {
  const kit::Shape matrix = matrix_shape(rule, gather::scales, gather::binary, gather::clusters);
  kit::Shape shape = rule.shape(gather::indices);
  if (rule.integer("axis") == 0) {
    shape.push_back(matrix[1]);
  } else {
    shape.insert(shape.begin(), matrix[0]);
  }
  rule.set_shape(0, shape);
}

}  // namespace

void add_definitions(kit::Registry& registry) {
  registry.add(
      kit::Definition(domain, "BCQFullyConnected",
                      "x: float32, scales: float32, binary: int32, bias?: float32, clusters!: int32 -> y: float32")
          .description("activation(W x + bias), for a binary-coded matrix W")
          .required("hidden_size", TENON_ATTRIBUTE_INT)
          .attribute("activation", "none")
          .validator(validate_fully_connected)
          .rule(infer_fully_connected));
  registry.add(kit::Definition(domain, "BCQGather",
                               "scales: float32, binary: int32, indices: int32|int64, clusters!: int32 -> y: float32")
                   .description("Rows or columns of a binary-coded matrix")
                   .required("hidden_size", TENON_ATTRIBUTE_INT)
                   .attribute("axis", 0)
                   .validator(validate_gather)
                   .rule(infer_gather));
}

}  // namespace tenon::bcq
