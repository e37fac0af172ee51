// Gradients of matmuls, and of Resize, which is one along each axis.
#include "core/ops/gradients/accumulation.hpp"
#include "core/ops/gradients/families.hpp"

namespace tenon::derivatives {
namespace {

Term multiplied(const Term& left, bool transposes_left, const Term& right, bool transposes_right, float factor = 1) {
  return left.then("Gemm", {right},
                   {{"transA", transposes_left ? 1 : 0}, {"transB", transposes_right ? 1 : 0}, {"alpha", factor}});
}

Term transposed(const Term& matrices) {
  return with_axes_moved(matrices, rank_of(matrices) - 1, rank_of(matrices) - 2);
}

/// The rows of all the matrices, as one matrix.
Term stacked(const Term& matrices) { return rank_of(matrices) == 2 ? matrices : as_rows(matrices); }

void gemm(Backward& backward) {
  const Term seed = backward.seed();
  const Term left = backward.input(0);
  const Term right = backward.input(1);
  const bool flips_left = backward.attributes().flag("transA");
  const bool flips_right = backward.attributes().flag("transB");
  const float alpha = backward.attributes().number("alpha");
  if (backward.wants(0)) {
    backward.give(0, flips_left ? multiplied(right, flips_right, seed, true, alpha)
                                : multiplied(seed, false, right, !flips_right, alpha));
  }
  if (backward.wants(1)) {
    backward.give(1, flips_right ? multiplied(seed, true, left, flips_left, alpha)
                                 : multiplied(left, !flips_left, seed, false, alpha));
  }
  if (backward.wants(2)) {
    backward.give(2, backward.attributes().number("beta") * unbroadcast(seed, backward.input(2)));
  }
}

void matmul(Backward& backward) {
  Term seed = backward.seed();
  Term left = backward.input(0);
  Term right = backward.input(1);
  if (rank_of(right) == 1) {
    right = unsqueezed(right, {1});
    seed = unsqueezed(seed, {-1});
  }
  if (rank_of(left) == 1) {
    left = unsqueezed(left, {0});
    seed = unsqueezed(seed, {-2});
  }
  // Against one matrix a batch is just more rows, and the matmul itself sums over them.
  const bool is_shared = rank_of(right) == 2;
  if (backward.wants(0)) {
    const Term gradient = is_shared ? multiplied(stacked(seed), false, right, true)
                                    : unbroadcast_leading(seed.then("MatMul", {transposed(right)}), left, 2);
    backward.give(0, shaped_like(gradient, backward.input(0)));
  }
  if (backward.wants(1)) {
    const Term gradient = is_shared ? multiplied(stacked(left), true, stacked(seed), false)
                                    : unbroadcast_leading(transposed(left).then("MatMul", {seed}), right, 2);
    backward.give(1, shaped_like(gradient, backward.input(1)));
  }
}

/// Copies a matrix for each selection, which is too much memory for inference, but gives the gradient.
Term gathered_matmul(const Term& rows, const Node& node) {
  const Term indices(rows.builder(), node.input(2));
  const Term weights = Term(rows.builder(), node.input(1)).then("Gather", {indices});
  const Term results = unsqueezed(rows, {1, 2})
                           .then("MatMul", {node.attributes.flag("transB") ? transposed(weights) : weights})
                           .then("Squeeze", {rows.integers({2})});
  return node.input(3) == no_value ? results : results + Term(rows.builder(), node.input(3)).then("Gather", {indices});
}

/// The weight of each input element in each output element along one of the resized axes: a resized identity matrix.
Term resizing_weights(const Backward& backward, std::int64_t entry, std::int64_t axis) {
  const Term x = backward.input();
  const Term size = sizes_of(x, axis, axis + 1);
  const Term identity = filled(joined({size, size}), x.dtype(), 0).then("EyeLike");
  Attributes attributes = backward.attributes();
  attributes.set("axes", Integers{0});
  const bool has_scales = backward.has_input(2) && product(x.builder().shape(backward.input(2).id())) != 0;
  if (has_scales) {
    return identity.then("Resize", {omitted(x), backward.input(2).then("Gather", {x.integers({entry})})}, attributes);
  }
  if (attributes.text("keep_aspect_ratio_policy") != "stretch") {
    unsupported("it has no gradient when it keeps the aspect ratio");
  }
  return identity.then("Resize", {omitted(x), omitted(x), sizes_of(backward.output(), axis, axis + 1)}, attributes);
}

/// The scales count as settings, and get no gradient.
void resize(Backward& backward) {
  if (backward.attributes().text("coordinate_transformation_mode") == "tf_crop_and_resize") {
    unsupported("it has no gradient under tf_crop_and_resize");
  }
  const Integers axes = backward.resolved("axes");
  const Fact* numerators = backward.fact("scale_numerators");
  const Fact* denominators = backward.fact("scale_denominators");
  Term gradient = backward.seed();
  const std::int64_t last = rank_of(gradient) - 1;
  for (std::int64_t entry = 0; entry < std::ssize(axes); ++entry) {
    if (numerators == nullptr || numerators->values[entry] != denominators->values[entry]) {
      const Term weights = resizing_weights(backward, entry, axes[entry]);
      const Term spread = with_axes_moved(gradient, axes[entry], last).then("MatMul", {weights});
      gradient = with_axes_moved(spread, last, axes[entry]);
    }
  }
  backward.give(0, gradient);
}

}  // namespace

void of_matmuls(OpRegistry& registry) {
  registry.set_gradient("Gemm", gemm);
  registry.set_gradient("MatMul", matmul);
  registry.set_gradient("GroupedMatMul",
                        [](Backward& backward) { backward.go_through(math::formula(gathered_matmul)); });
  registry.set_gradient("Resize", resize);
}

}  // namespace tenon::derivatives
