// A rewrite: Mul, Div, Relu6, Conv, Conv become two private operators, with shape rules of their own. Between
// them lie the windows of the second convolution, [batch, height, width, channels * window], a shape that
// exists nowhere in the original graph.
#include "backend.hpp"
#include "tenon/kit/definition.hpp"
#include "tenon/kit/pattern.hpp"

namespace foo {
namespace {

constexpr std::array<const char*, 4> window_attributes{"kernel_shape", "strides", "dilations", "pads"};

void validate_windows(kit::Node node) {
  for (const std::string prefix : {"", "next_"}) {
    for (const std::string_view name : window_attributes) {
      const std::string key = prefix + std::string(name);
      const kit::Sizes values = node.integers(key.c_str());
      const std::int64_t least = name == "pads" ? 0 : 1;
      constexpr std::int64_t most = 1 << 16;
      if (values.size() != (name == "pads" ? 4 : 2) || std::ranges::min(values) < least ||
          std::ranges::max(values) > most) {
        kit::invalid("attribute ", key, " must hold a number from ", least, " to ", most, " for each side of an image");
      }
    }
  }
}

/// How many windows fit along an axis, of which 0 is the height.
kit::Dim window_count(const kit::Rule& rule, const std::string& prefix, std::size_t axis, const kit::Dim& size) {
  const auto setting = [&](const char* name, std::size_t index) {
    return rule.integers((prefix + name).c_str())[index];
  };
  const kit::Dim padded = size + (setting("pads", axis) + setting("pads", axis + 2));
  const std::int64_t reach = setting("dilations", axis) * (setting("kernel_shape", axis) - 1) + 1;
  rule.require_at_least("the padded image", padded, reach);
  return (padded - reach) / setting("strides", axis) + 1;
}

void require_bias(const kit::Rule& rule, std::size_t input, const kit::Dim& filters) {
  if (rule.input(input)) {
    rule.require_equal("the bias and the filters", rule.require_rank("the bias", input, 1)[0], filters);
  }
}

void super_foo_rule(const kit::Rule& rule) {
  const kit::Shape image = rule.require_rank("the image", 0, 4);
  const kit::Shape weights = rule.require_rank("the weights", 3, 4);
  const kit::Shape scaled = kit::broadcast(kit::broadcast(image, rule.shape(1)), rule.shape(2));
  if (scaled.size() != image.size()) {
    kit::invalid("the gain and the norm must have a rank of at most 4");
  }
  for (std::size_t axis = 0; axis < image.size(); ++axis) {
    rule.require_equal("the image and the scaled image", image[axis], scaled[axis]);
  }
  rule.require_equal("the channels of image and weights", image[1], weights[1]);
  require_bias(rule, 4, weights[0]);
  const auto side = [&](std::size_t axis) {
    rule.require_equal("the weights and kernel_shape", weights[axis + 2], rule.integers("kernel_shape")[axis]);
    return window_count(rule, "next_", axis, window_count(rule, "", axis, image[axis + 2]));
  };
  rule.set_shape(0, {image[0], side(0), side(1), weights[0] * kit::product(rule.integers("next_kernel_shape"))});
}

void super_bar_rule(const kit::Rule& rule) {
  const kit::Shape windows = rule.require_rank("the windows", 0, 4);
  const kit::Shape weights = rule.require_rank("the weights", 1, 4);
  rule.require_equal("the elements of a window and of a filter", windows[3], weights[1] * weights[2] * weights[3]);
  require_bias(rule, 2, weights[0]);
  rule.set_shape(0, {windows[0], weights[0], windows[1], windows[2]});
}

bool is_relu6(kit::Node clip) {
  return kit::is_scalar(clip, clip.input(1), 0.0F) && kit::is_scalar(clip, clip.input(2), 6.0F);
}

/// The window must not depend on the image's size, as it does under some auto_pad settings.
bool is_plain_conv(kit::Node conv) {
  return refusal_of(conv).empty() && conv.integer("group") == 1 && conv.has("pads") && conv.has("kernel_shape");
}

void rewrite(const kit::Graph& graph, const std::vector<kit::Node>& chain) {
  const kit::Node mul = chain[0];
  const kit::Node first = chain[3];
  const kit::Node second = chain[4];
  const bool is_image_first = mul.same_shape(mul.input(0), chain[1].output());
  const kit::Tensor image = mul.input(is_image_first ? 0 : 1);
  for (std::size_t link = 1; link < chain.size(); ++link) {
    if (chain[link].input(0) != chain[link - 1].output()) {
      return;
    }
  }
  if (!mul.same_shape(image, chain[1].output())) {
    return;
  }
  const kit::Refusal refusal = graph.rewrite(chain, [&](const kit::Builder& builder) {
    std::vector<kit::Attribute> windows;
    for (const char* name : window_attributes) {
      windows.emplace_back(name, first.integers(name));
      windows.emplace_back(std::string("next_") + name, second.integers(name));
    }
    const std::vector<kit::Tensor> inputs{image, mul.input(is_image_first ? 1 : 0), chain[1].input(1), first.input(1),
                                          first.input(2)};
    const kit::Tensor unfolded = builder.node(domain, "SuperFOO", inputs, windows)[0];
    builder.replace(second.output(), builder.node(domain, "SuperBAR", {unfolded, second.input(1), second.input(2)})[0]);
  });
  if (!refusal.empty()) {
    graph.host().log(TENON_LOG_INFO, kit::message("foo leaves ", mul.name(), " as it is: ", refusal));
  }
}

}  // namespace

void define_super_operators(kit::Registry& registry) {
  kit::Definition super_foo(domain, "SuperFOO",
                            "x: T, gain: T, norm: T, weights: T, bias?: T -> windows: T where T: float32");
  for (const char* name : window_attributes) {
    super_foo.required(name, TENON_ATTRIBUTE_INTS).required(std::string("next_") + name, TENON_ATTRIBUTE_INTS);
  }
  registry.add(super_foo.description("The windows of Conv(Relu6(x * gain / norm))")
                   .validator(validate_windows)
                   .rule(super_foo_rule));
  registry.add(kit::Definition(domain, "SuperBAR", "windows: T, weights: T, bias?: T -> y: T where T: float32")
                   .description("The convolution whose windows are given")
                   .rule(super_bar_rule));
}

void rewrite_to_super_operators(const kit::Graph& graph) {
  graph.for_each_node([&](kit::Node node) {
    const std::vector<kit::Node> chain = kit::match_chain(
        graph, node, {"Mul", "Div", {"Clip", is_relu6}, {"Conv", is_plain_conv}, {"Conv", is_plain_conv}});
    if (!chain.empty()) {
      rewrite(graph, chain);
    }
  });
}

}  // namespace foo
