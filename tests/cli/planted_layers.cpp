// A backend for some float32 layers, with one planted fault in what they compute, which PLANTED_FAULT names.
// With PLANTED_PASSES it has no kernels for standard operators, and claims the same nodes in a pass.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <map>
#include <string_view>

#include "tenon/kit/append.hpp"
#include "tenon/kit/backend.hpp"
#include "tenon/kit/definition.hpp"
#include "tenon/kit/epilogue.hpp"
#include "tenon/kit/gradient.hpp"

namespace {

namespace kit = tenon::kit;
using Index = std::int64_t;
constexpr float infinity = std::numeric_limits<float>::infinity();

bool is_planted(std::string_view fault) {
  const char* chosen = std::getenv("PLANTED_FAULT");
  return chosen != nullptr && chosen == fault;
}

/// A window of a 2-D convolution or pool.
struct Window {
  Window(kit::Node node, kit::Tensor input, bool forgets_dilation)
      : height(input.size(2)),
        width(input.size(3)),
        kernel(node.integers("kernel_shape")),
        strides(node.integers("strides")),
        pads(node.integers("pads")),
        dilations(forgets_dilation ? ones : node.integers("dilations")) {}

  /// Calls `visit(tap, pixel)`, with a pixel of -1 in the padding.
  template <typename Visit>
  void for_each_tap(Index row, Index column, const Visit& visit) const {
    for (Index tap = 0; tap < kernel[0] * kernel[1]; ++tap) {
      const Index y = row * strides[0] - pads[0] + tap / kernel[1] * dilations[0];
      const Index x = column * strides[1] - pads[1] + tap % kernel[1] * dilations[1];
      if (y < height + pads[2] && x < width + pads[3]) {
        visit(tap, y >= 0 && y < height && x >= 0 && x < width ? y * width + x : -1);
      }
    }
  }

  static constexpr std::array<Index, 2> ones{1, 1};
  Index height;
  Index width;
  kit::Sizes kernel;
  kit::Sizes strides;
  kit::Sizes pads;
  kit::Sizes dilations;
};

/// Sets each element of a 4-D output to `compute(sample, channel, row, column)`.
template <typename Compute>
void fill_images(kit::Tensor output, const Compute& compute) {
  const Index plane = output.size(2) * output.size(3);
  for (Index index = 0; index < output.count(); ++index) {
    output.data<float>()[index] = compute(index / plane / output.size(1), index / plane % output.size(1),
                                          index % plane / output.size(3), index % output.size(3));
  }
}

void convolve(kit::Node node, const kit::Call& call) {
  const kit::Tensor input = call.input(0);
  const kit::Tensor weight = call.input(1);
  const Index groups = node.integer("group");
  const Index depth = weight.size(1);
  const Window window(node, input, is_planted("dilation-with-groups") && groups > 1);
  const bool forgets_bias = is_planted("bias-with-strides") && window.strides[1] == 3 && groups == input.size(1);
  const Index channels = is_planted("channel-remainder") && depth % 32 == 29 ? depth - 1 : depth;
  fill_images(call.output(), [&](Index sample, Index filter, Index row, Index column) {
    float sum = call.input(2) && !forgets_bias ? call.input(2).data<float>()[filter] : 0;
    const Index first = sample * input.size(1) + filter / (weight.size(0) / groups) * depth;
    window.for_each_tap(row, column, [&](Index tap, Index pixel) {
      for (Index channel = 0; channel < channels && pixel >= 0; ++channel) {
        sum += input.data<float>()[(first + channel) * window.height * window.width + pixel] *
               weight.data<float>()[(filter * depth + channel) * window.kernel[0] * window.kernel[1] + tap];
      }
    });
    return sum;
  });
}

void pool(kit::Node node, const kit::Call& call) {
  const kit::Tensor input = call.input(0);
  const bool is_padded = node.integers("pads")[1] > 0;
  const Window window(node, input, is_planted("pool-dilation") || (is_planted("dilation-with-pads") && is_padded));
  const float power = node.is("LpPool") ? static_cast<float>(node.integer("p")) : 1;
  const bool counts_pads = node.is("AveragePool") && node.flag("count_include_pad");
  fill_images(call.output(), [&](Index sample, Index channel, Index row, Index column) {
    const float* image = input.data<float>() + (sample * input.size(1) + channel) * window.height * window.width;
    float highest = -infinity;
    float sum = 0;
    float count = 0;
    window.for_each_tap(row, column, [&](Index /*tap*/, Index pixel) {
      count += pixel >= 0 || counts_pads ? 1 : 0;
      if (pixel >= 0) {
        highest = std::max(highest, image[pixel]);
        sum += node.is("LpPool") ? std::pow(std::abs(image[pixel]), power) : image[pixel];
      }
    });
    if (is_planted("ceil-with-pads") && counts_pads && node.flag("ceil_mode")) {
      count = static_cast<float>(window.kernel[0] * window.kernel[1]);
    }
    return node.is("MaxPool") ? highest : (node.is("LpPool") ? std::pow(sum, 1 / power) : sum / count);
  });
}

void softmax(kit::Node node, const kit::Call& call) {
  const Index length = call.input(0).size(node.integer("axis"));
  const Index stride = kit::product(call.input(0).shape().subspan(node.integer("axis") + 1));
  for (Index lane = 0; lane < call.input(0).count() / length; ++lane) {
    const Index first = lane / stride * length * stride + lane % stride;
    const auto at = [&](Index place) { return call.input(0).data<float>()[first + place * stride]; };
    float highest = is_planted("no-maximum") || is_planted("maximum-from-zero") ? 0 : -infinity;
    for (Index place = 0; place < length && !is_planted("no-maximum"); ++place) {
      highest = std::max(highest, at(place));
    }
    double sum = 0;
    for (Index place = 0; place < (is_planted("long-row") ? std::min<Index>(length, 1024) : length); ++place) {
      sum += std::exp(at(place) - highest);
    }
    for (Index place = 0; place < length; ++place) {
      const double logarithm = at(place) - highest - std::log(sum);
      call.output().data<float>()[first + place * stride] =
          static_cast<float>(node.is("Softmax") ? std::exp(logarithm) : logarithm);
    }
  }
}

template <typename Function>
void map_elements(const kit::Call& call, const Function& function) {
  std::ranges::transform(call.input(0).elements<float>(), call.output().data<float>(), function);
}

void softplus(kit::Node /*node*/, const kit::Call& call) {
  const float linear_from = is_planted("naive-softplus") ? infinity : 20;
  map_elements(call, [&](float x) { return x > linear_from ? x : std::log1p(std::exp(x)); });
}

void clip(kit::Node /*node*/, const kit::Call& call) {
  const float low = call.input(1) ? *call.input(1).data<float>() : (is_planted("no-lower-bound") ? 0 : -infinity);
  const float high = call.input(2) ? *call.input(2).data<float>() : infinity;
  const bool low_wins = is_planted("crossed-bounds");
  map_elements(call,
               [&](float x) { return low_wins ? std::max(std::min(x, high), low) : std::min(std::max(x, low), high); });
}

/// No formula of the kit has this operator, so only the search can pair its attributes.
void shrink(kit::Node node, const kit::Call& call) {
  const float limit = node.real("lambd");
  const float bias = is_planted("bias-with-limit") && limit > 1 ? 0 : node.real("bias");
  map_elements(call, [&](float x) { return x > limit ? x - bias : (x < -limit ? x + bias : 0); });
}

const std::map<std::string, void (*)(kit::Node, const kit::Call&), std::less<>> layers{
    {"Conv", convolve},      {"MaxPool", pool},      {"AveragePool", pool}, {"LpPool", pool},  {"Softmax", softmax},
    {"LogSoftmax", softmax}, {"Softplus", softplus}, {"Clip", clip},        {"Shrink", shrink}};

kit::Refusal refusal_of(kit::Node node) {
  const bool has_window = node.is("Conv") || node.op().ends_with("Pool");
  const bool fits = node.input(0).dtype() == tenon::DType::float32 && (!has_window || node.input(0).rank() == 4);
  return fits && !node.output(1) ? "" : "only float32, images and one output";
}

std::vector<kit::Tensor> inputs_of(kit::Node node) {
  std::vector<kit::Tensor> inputs(node.input_count());
  std::ranges::generate(inputs, [&, next = std::size_t{0}]() mutable { return node.input(next++); });
  return inputs;
}

void fuse_conv_and_clip(const kit::Graph& graph, kit::Node conv) {
  const kit::Node next = graph.sole_consumer(conv.output());
  kit::Activation bounds = next.is("Clip") ? kit::activation_of(next) : kit::Activation();
  if (bounds.kind != kit::Activation::Kind::clip) {
    return;
  }
  bounds.alpha = is_planted("fused-lower-bound") && bounds.beta == 6 ? 0 : bounds.alpha;
  bounds.beta = is_planted("fused-upper-bound") && bounds.beta == 6 ? infinity : bounds.beta;
  const auto run = [bounds](const kit::Call& call) {
    convolve(call.node().member(0), call);
    for (float& element : call.output().elements<float>()) {
      element = std::min(std::max(element, bounds.alpha), bounds.beta);
    }
  };
  graph.fuse({"ConvClip", {conv, next}, inputs_of(conv), {next.output()}, {.run = run}});
}

bool has_only_passes() { return std::getenv("PLANTED_PASSES") != nullptr; }

class Backend final : public kit::Backend {
 public:
  Backend(kit::Host /*host*/, kit::Settings /*settings*/) {
    add_pass("claim", [](const kit::Graph& graph) {
      graph.for_each_node([&](kit::Node node) {
        if (node.is("Conv") && refusal_of(node).empty()) {
          fuse_conv_and_clip(graph, node);
        }
      });
      graph.for_each_node([&](kit::Node node) {
        if (const auto layer = layers.find(node.op());
            has_only_passes() && layer != layers.end() && refusal_of(node).empty()) {
          const auto run = [layer](const kit::Call& call) { layer->second(call.node().member(0), call); };
          graph.fuse({"Compiled", {node}, inputs_of(node), {node.output()}, {.run = run}});
        }
      });
    });
  }
};

/// Where an element lies, given its position in a dense tensor of the view's shape.
Index place_in(const kit::StridedView& view, Index position) {
  Index place = 0;
  for (std::size_t axis = view.shape.size(); axis-- > 0; position /= view.shape[axis]) {
    place += position % view.shape[axis] * view.strides[axis];
  }
  return place;
}

std::unique_ptr<kit::Prepared> prepare_negation(const kit::Preparation& preparation) {
  return kit::prepared([view = kit::accept_capacity(preparation, 0)](const kit::Call& call) {
    const bool is_dense = is_planted("dense-read");
    for (Index index = 0; index < call.output().count(); ++index) {
      call.output().data<float>()[index] = -call.input(0).data<float>()[is_dense ? index : place_in(view, index)];
    }
  });
}

/// A cache with one more position on its last axis, which holds `x[0]`. Its first position is overwritten too.
std::unique_ptr<kit::Prepared> prepare_push(const kit::Preparation& preparation) {
  return kit::prepared([cache = kit::Append(preparation, 0, 0, 1)](const kit::Call& call) {
    const Index length = call.input(0).size(1);
    const float pushed = call.input(1).count() > 0 ? *call.input(1).data<float>() : 1;
    const bool is_in_place = cache.is_in_place(call);
    cache.copy_past(call);
    for (Index sample = 0; sample < call.output().size(0); ++sample) {
      float* row = call.output().data<float>() + sample * cache.present().strides[0];
      row[length] = is_planted("stale-append") && is_in_place ? row[length] : pushed;
      if (is_planted("spare-write") && cache.present().strides[0] > length + 1) {
        row[length + 1] = 0;
      }
      if (!is_planted("no-preserve")) {
        cache.preserve(call, sample, 0, 1);
      }
      row[0] = pushed;
    }
  });
}

void infer_push(const kit::Rule& rule) {
  rule.require_rank("cache", 0, 2);
  rule.set_shape(0, {rule.size(0, 0), rule.size(0, 1) + 1});
}

/// gain * x * |x|, whose slope has a kink.
void signed_square(const kit::Call& call) {
  map_elements(call, [gain = call.node().real("gain")](float x) { return gain * x * std::abs(x); });
}

void differentiate_signed_square(const kit::Builder& builder, const kit::Backward& backward) {
  const float gain = is_planted("gradient-attribute") ? 1 : backward.node().real("gain");
  const float factor = is_planted("gradient-factor") ? 1.9F : 2;
  const kit::Tensor size = is_planted("gradient-sign") ? backward.input(0) : builder.op("Abs", {backward.input(0)});
  const kit::Tensor slope = builder.op("Mul", {size, builder.scalar(factor * gain)});
  backward.give(0, is_planted("gradient-seed") ? slope : builder.op("Mul", {backward.seed(), slope}));
}

void add_private_operators(kit::Registry& registry) {
  const auto same_shape = [](const kit::Rule& rule) { rule.set_shape(0, rule.shape(0)); };
  registry.add(kit::Definition("planted", "Push", "cache: float32, x: float32 -> y: float32").rule(infer_push));
  registry.kernel({"planted", "Push"}, {.prepare = prepare_push});

  registry.add(
      kit::Definition("planted", "SignedSquare", "x: float32 -> y: float32").attribute("gain", 1.0F).rule(same_shape));
  registry.kernel({"planted", "SignedSquare"}, signed_square);
  registry.add(kit::Gradient("planted", "SignedSquare", differentiate_signed_square));

  // A straight-through estimator, which is no fault.
  registry.add(kit::Definition("planted", "Steps", "x: float32 -> y: float32").rule(same_shape));
  registry.kernel({"planted", "Steps"},
                  [](const kit::Call& call) { map_elements(call, [](float x) { return std::floor(x); }); });
  registry.add(kit::Gradient("planted", "Steps", [](const kit::Builder& /*builder*/, const kit::Backward& backward) {
    backward.give(0, backward.seed());
  }));

  registry.add(kit::Definition("planted", "Gate", "x: float32 -> y: float32")
                   .decomposition([](const kit::Builder& builder, kit::Node node) {
                     builder.replace(node.output(), builder.op("Sigmoid", {node.input(0)}));
                   }));
  registry.kernel({"planted", "Gate"}, [](const kit::Call& call) {
    const bool is_naive = is_planted("naive-gate");
    map_elements(call, [&](float x) { return is_naive ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x)); });
  });
}

void fill(kit::Registry& registry) {
  registry.backend<Backend>();
  if (has_only_passes()) {
    return;
  }
  for (const auto& [op, layer] : layers) {
    const auto run = [compute = layer](const kit::Call& call) { compute(call.node(), call); };
    registry.kernel({"", op, 1}, {.supports = refusal_of, .run = run});
  }
  registry.kernel({"", "Neg", 1}, {.supports = refusal_of, .prepare = prepare_negation});
  add_private_operators(registry);
}

constexpr tenon_plugin plugin = kit::plugin<fill>("planted-layers", "1.0", "Has a fault on request");

}  // namespace

TENON_EXPORT_PLUGIN(plugin)
