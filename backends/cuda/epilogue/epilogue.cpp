// Matches the nodes that follow a convolution or a product, and applies them.
#include "epilogue/epilogue.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <utility>

#include "kernels/launch.hpp"
#include "tenon/kit/pattern.hpp"

namespace tenon::cuda {
namespace {

using Kind = Activation::Kind;

std::optional<float> clip_bound(kit::Node clip, std::size_t input, float fallback) {
  const kit::Tensor bound = clip.input(input);
  if (!bound) {
    return fallback;
  }
  if (!bound.is_constant()) {
    return std::nullopt;
  }
  return Source{clip.constant<std::byte>(bound).data(), bound.dtype()}.real(0);
}

Activation activation_of(kit::Node node) {
  constexpr std::array plain{std::pair{"Relu", Kind::relu}, std::pair{"Sigmoid", Kind::sigmoid},
                             std::pair{"Tanh", Kind::tanh}, std::pair{"HardSwish", Kind::hard_swish}};
  for (const auto& [op, kind] : plain) {
    if (node.is(op)) {
      return {kind};
    }
  }
  if (node.is("LeakyRelu") || node.is("Swish")) {
    return {node.is("Swish") ? Kind::swish : Kind::leaky_relu, node.real("alpha")};
  }
  if (node.is("HardSigmoid")) {
    return {Kind::hard_sigmoid, node.real("alpha"), node.real("beta")};
  }
  if (node.is("Gelu")) {
    return {node.text("approximate") == "tanh" ? Kind::gelu_tanh : Kind::gelu};
  }
  if (node.is("Clip")) {
    constexpr float infinity = std::numeric_limits<float>::infinity();
    const std::optional<float> low = clip_bound(node, 1, -infinity);
    const std::optional<float> high = clip_bound(node, 2, infinity);
    return low && high ? Activation{Kind::clip, *low, *high} : Activation{};
  }
  return {};
}

/// The Sigmoid and the Mul of `value * Sigmoid(value)`, if nothing else reads the value.
std::vector<kit::Node> match_swish(const kit::Graph& graph, kit::Tensor value) {
  const bool has_two_readers = !value.is_result() && graph.consumer_count(value) == 2;
  for (std::size_t reader = 0; has_two_readers && reader < 2; ++reader) {
    std::vector<kit::Node> chain = kit::match_chain(graph, graph.consumer(value, reader), {"Sigmoid", "Mul"});
    if (!chain.empty() && kit::other_input(chain[1], chain[0].output()) == value) {
      return chain;
    }
  }
  return {};
}

/// Whether the addend has one element for each column of the product, and leaves its shape as it is.
bool is_bias(kit::Node product, kit::Tensor addend) {
  const kit::Tensor output = product.output();
  return product.input(1).rank() >= 2 && addend.rank() >= 1 && addend.rank() <= output.rank() &&
         product.same_size(addend, -1, output, -1) &&
         std::ranges::all_of(addend.shape().first(addend.rank() - 1), [](std::int64_t size) { return size == 1; });
}

}  // namespace

kit::Refusal require_real(kit::Node node) {
  const DType dtype = node.input(0).dtype();
  return is_real(dtype) ? "" : kit::message(dtype, " is not supported, only float32, float16 and bfloat16");
}

void fuse_epilogue(const kit::Graph& graph, kit::Node head, const std::function<kit::KernelSteps(Activation)>& steps) {
  kit::Fusion fusion{.name = std::string(head.op()),
                     .members = {head},
                     .inputs = {head.input(0), head.input(1), head.input(bias_input), kit::Tensor()}};
  kit::Tensor value = head.output();
  const auto absorb = [&](kit::Node node) {
    fusion.name += kit::message("+", node.op());
    fusion.members.push_back(node);
    value = node.output();
  };
  const auto absorb_sum = [&](std::size_t input, const auto& accepts) {
    const kit::Node sum = graph.sole_consumer(value);
    const kit::Tensor addend = sum.is("Add") ? kit::other_input(sum, value) : kit::Tensor();
    if (addend && addend != value && accepts(addend)) {
      fusion.inputs[input] = addend;
      absorb(sum);
    }
  };
  if (head.is("MatMul")) {
    absorb_sum(bias_input, [&](kit::Tensor addend) { return is_bias(head, addend); });
  }
  absorb_sum(residual_input, [&](kit::Tensor addend) { return head.same_shape(addend, value); });

  const kit::Node next = graph.sole_consumer(value);
  Activation activation = next && next.input(0) == value ? activation_of(next) : Activation{};
  if (activation.kind != Kind::none) {
    absorb(next);
  } else if (const std::vector<kit::Node> swish = match_swish(graph, value); !swish.empty()) {
    activation = {Kind::swish, 1};
    std::ranges::for_each(swish, absorb);
  }
  if (fusion.members.size() > 1) {
    fusion.outputs = {value};
    fusion.steps = steps(activation);
    graph.fuse(std::move(fusion));
  }
}

EpilogueJob bound_to(const kit::Call& call, EpilogueJob job, bool adds_operands) {
  job.count = call.output().count();
  job.output = target_of(call.output());
  if (adds_operands) {
    job.bias = job.bias_scale != 0 ? source_of(call.input(bias_input)) : Source{};
    job.residual = source_of(call.input(residual_input));
  }
  return job;
}

void finish_output(const kit::Call& call, const EpilogueJob& job, bool adds_operands) {
  if (const EpilogueJob bound = bound_to(call, job, adds_operands); bound.has_work()) {
    launch_each(call, bound);
  }
}

std::unique_ptr<kit::Prepared> planned_only() {
  return kit::prepared([](const kit::Call& /*call*/) { kit::failed("a kernel prepared ahead of time cannot run"); });
}

}  // namespace tenon::cuda
