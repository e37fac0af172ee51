// One step of Adagrad, Adam or Momentum, as arithmetic that any backend can run.
#include "core/ops/math/families.hpp"
#include "core/ops/math/term.hpp"
#include "shape_inference/rules/math/operands.hpp"

namespace tenon::math {
namespace {

/// The learning rate and the count of earlier steps come before the tensors.
constexpr std::size_t leading_inputs = 2;

/// What one tensor's update reads, all in its element type.
struct Step {
  const Attributes& attributes;
  Term rate;
  Term count;
  Term weights;
  Term gradient;  ///< With the gradient of the norm penalty added.
  std::vector<Term> state;
};

/// Gives the new weights, then the new state.
using Update = std::vector<Term> (*)(const Step&);

std::vector<Term> adagrad(const Step& step) {
  const Term rate = step.rate / ((step.attributes.number("decay_factor") * step.count) + 1);
  const Term squares = step.state[0] + (step.gradient * step.gradient);
  return {step.weights - (rate * step.gradient / (squares.then("Sqrt") + step.attributes.number("epsilon"))), squares};
}

std::vector<Term> adam(const Step& step) {
  const double alpha = step.attributes.number("alpha");
  const double beta = step.attributes.number("beta");
  const Term mean = (alpha * step.state[0]) + ((1 - alpha) * step.gradient);
  const Term squares = (beta * step.state[1]) + ((1 - beta) * (step.gradient * step.gradient));
  const Term count = step.count.as(DType::float64);
  const auto bias = [&](double decay) { return count.number(1) - count.number(decay).then("Pow", {count}); };
  const Term correction = where(count > 0, bias(beta).then("Sqrt") / bias(alpha), count.number(1));
  const Term change =
      step.rate * correction.as(step.rate.dtype()) * mean / (squares.then("Sqrt") + step.attributes.number("epsilon"));
  return {(1.0 - step.attributes.number("norm_coefficient_post")) * (step.weights - change), mean, squares};
}

std::vector<Term> momentum(const Step& step) {
  const double alpha = step.attributes.number("alpha");
  const Term beta = where(step.count > 0, step.count.number(step.attributes.number("beta")), step.count.number(1));
  const Term velocity = (alpha * step.state[0]) + (beta * step.gradient);
  const bool looks_ahead = step.attributes.text("mode") == "nesterov";
  return {step.weights - (step.rate * (looks_ahead ? step.gradient + (alpha * velocity) : velocity)), velocity};
}

/// The tensors come as all the weights, all the gradients, then all of each kind of state.
std::size_t weight_count(std::size_t inputs, std::size_t outputs, std::size_t state_kinds) {
  const std::size_t count = (inputs - leading_inputs) / (state_kinds + 2);
  if (inputs != leading_inputs + (count * (state_kinds + 2)) || outputs != count * (state_kinds + 1)) {
    invalid("each weight needs {} inputs after R and T, and {} outputs, got {} and {} in all", state_kinds + 2,
            state_kinds + 1, inputs - leading_inputs, outputs);
  }
  return count;
}

void infer_step(Rule& rule, std::size_t state_kinds) {
  rules::require_single(rule, 0, "R");
  rules::require_single(rule, 1, "T");
  const std::size_t count = weight_count(rule.input_count(), rule.output_count(), state_kinds);
  for (std::size_t output = 0; output < rule.output_count(); ++output) {
    const std::size_t weights = leading_inputs + (output % count);
    const std::size_t updated = output < count ? weights : leading_inputs + count + output;
    rule.require_broadcast_to("a gradient", rule.shape(weights + count), rule.shape(weights));
    rule.require_broadcast_to("an optimiser's state", rule.shape(updated), rule.shape(weights));
    rule.set_shape(output, rule.shape(weights));
  }
}

std::vector<ValueId> spell_step(Builder& builder, const Node& node, std::size_t state_kinds, Update update) {
  const std::size_t count = weight_count(node.inputs.size(), node.outputs.size(), state_kinds);
  const auto scalar = [&](std::size_t input) {
    const Term value(builder, node.input(input));
    return value.then("Reshape", {value.integers({})}).as(builder.dtype(node.input(leading_inputs)));
  };
  const Term rate = scalar(0);
  const Term steps_taken = scalar(1);
  std::vector<ValueId> results(node.outputs.size());
  for (std::size_t index = 0; index < count; ++index) {
    const auto tensor = [&](std::size_t kind) {
      return Term(builder, node.input(leading_inputs + (kind * count) + index));
    };
    const Term gradient = (node.attributes.number("norm_coefficient") * tensor(0)) + tensor(1);
    Step step{node.attributes, rate, steps_taken, tensor(0), gradient, {}};
    for (std::size_t kind = 0; kind < state_kinds; ++kind) {
      step.state.push_back(tensor(kind + 2));
    }
    const std::vector<Term> updated = update(step);
    for (std::size_t kind = 0; kind < updated.size(); ++kind) {
      results[(kind * count) + index] = updated[kind].id();
    }
  }
  return results;
}

Define define_optimizer(OpRegistry& registry, const char* name, std::size_t state_kinds, Update update) {
  return registry
      .define_in("ai.onnx.preview.training", name,
                 "R: float32|float64, T: int64, inputs...: X -> outputs...: X where X: float32|float64")
      .attribute("norm_coefficient", 0.0F)
      .rule([=](Rule& rule) { infer_step(rule, state_kinds); })
      .decomposition(
          [=](Builder& builder, const Node& node) { return spell_step(builder, node, state_kinds, update); });
}

}  // namespace

void define_optimizers(OpRegistry& registry) {
  define_optimizer(registry, "Adagrad", 1, adagrad).attribute("decay_factor", 0.0F).attribute("epsilon", 1e-6F);
  define_optimizer(registry, "Adam", 2, adam)
      .attribute("alpha", 0.9F)
      .attribute("beta", 0.999F)
      .attribute("epsilon", 1e-6F)
      .attribute("norm_coefficient_post", 0.0F);
  define_optimizer(registry, "Momentum", 1, momentum)
      .required("alpha", TENON_ATTRIBUTE_FLOAT)
      .required("beta", TENON_ATTRIBUTE_FLOAT)
      .choice("mode", {"standard", "nesterov"});
}

}  // namespace tenon::math
