// Gradients of convolutions and pools, all written as convolutions or as scatters.
#include <algorithm>
#include <functional>
#include <limits>
#include <string>

#include "core/ops/gradients/accumulation.hpp"
#include "core/ops/gradients/families.hpp"

namespace tenon::derivatives {
namespace {

Term spatial_sizes(const Term& images) { return sizes_of(images, 2, rank_of(images)); }
Term swap_batch_and_channels(const Term& images) { return with_axes_moved(images, 1, 0); }

/// A window that slides over an *image*, and stops at *places*. Conv maps the first to the second, and ConvTranspose
/// maps back. Its pads are worked out as values, since they may depend on sizes.
class Window {
 public:
  Window(const Backward& backward, const Term& image, const Term& places, const Term& kernel_sizes)
      : strides_(backward.resolved("strides")),
        dilations_(backward.resolved("dilations")),
        groups_(backward.attributes().has("group") ? backward.attributes().integer("group") : 1),
        image_sizes_(spatial_sizes(image)),
        covered_(((spatial_sizes(places) - 1) * image.integers(strides_)) +
                 ((kernel_sizes - 1) * image.integers(dilations_)) + 1),
        before_(pads_before(backward.attributes())),
        after_(covered_ - image_sizes_ - before_) {}

  Term gather(const Term& image, const Term& weight) const {
    return convolve(image, weight, strides_, dilations_, pads());
  }

  Term spread(const Term& places, const Term& weight) const {
    // With no stride it is a plain convolution too, for which backends have their best kernels.
    if (std::ranges::max(strides_) == 1) {
      const Term reach = (spatial_sizes(weight) - 1) * weight.integers(dilations_);
      return convolve(places, mirrored(weight), strides_, dilations_, joined({reach, reach}) - pads());
    }
    Attributes attributes{{"strides", strides_}, {"dilations", dilations_}, {"group", groups_}};
    if (const std::optional<Integers> plain = plain_pads(pads())) {
      attributes.set("pads", *plain);
      return places.then("ConvTranspose", {weight}, attributes);
    }
    return padded(places.then("ConvTranspose", {weight}, attributes), -pads());
  }

  /// The gradient of the weight: a convolution that sums over the batch, with the places as its kernel.
  Term correlate(const Term& image, const Term& places) const {
    const Term kernel = swap_batch_and_channels(places);
    return swap_batch_and_channels(convolve(samples_as_channels(image), kernel, dilations_, strides_, pads()));
  }

 private:
  Term pads_before(const Attributes& attributes) const {
    const auto listed = [&](const char* name) {
      Integers values = attributes.has(name) ? attributes.integers(name) : Integers();
      values.resize(strides_.size());
      return covered_.integers(values);
    };
    const std::string& mode = attributes.text("auto_pad");
    const bool is_sized = attributes.has("output_shape") && !attributes.integers("output_shape").empty();
    if (!mode.starts_with("SAME") && !is_sized) {
      return listed("pads");
    }
    const Term total = (covered_ + listed("output_padding") - image_sizes_).then("Max", {covered_.number(0)});
    return mode == "SAME_UPPER" ? total / 2 : total - (total / 2);
  }

  Term pads() const { return joined({before_, after_}); }

  /// The pads, if an attribute can hold them.
  static std::optional<Integers> plain_pads(const Term& pads) {
    std::optional<Integers> numbers = numbers_in(pads);
    return numbers && std::ranges::min(*numbers) >= 0 ? numbers : std::nullopt;
  }

  /// A negative pad crops. Unlike Pad it does so last, so it may cut into the zeros from the other side.
  static Term padded(const Term& images, const Term& pads) {
    const std::int64_t count = rank_of(images) - 2;
    const Term axes = images.integers(axes_between(2, 2 + count));
    const Term added = pads.then("Max", {pads.number(0)});
    const Term cut = added - pads;
    const auto is_none = [count](const Term& amounts) { return numbers_in(amounts) == Integers(2 * count, 0); };
    const Term grown = is_none(added) ? images : images.then("Pad", {added, omitted(images), axes});
    const auto half = [&](std::int64_t first) {
      return cut.then("Gather", {cut.integers(axes_between(first, first + count))});
    };
    return is_none(cut) ? grown : grown.then("Slice", {half(0), spatial_sizes(grown) - half(count), axes});
  }

  Term convolve(const Term& image, const Term& kernel, const Integers& strides, const Integers& dilations,
                const Term& pads) const {
    Attributes attributes{{"strides", strides}, {"dilations", dilations}, {"group", groups_}};
    if (const std::optional<Integers> plain = plain_pads(pads)) {
      attributes.set("pads", *plain);
      return image.then("Conv", {kernel}, attributes);
    }
    return padded(image, pads).then("Conv", {kernel}, attributes);
  }

  /// From [batch, groups * channels, ...] to [channels, groups * batch, ...].
  Term samples_as_channels(const Term& image) const {
    if (groups_ == 1) {
      return swap_batch_and_channels(image);
    }
    const Term batch = sizes_of(image, 0, 1);
    const Term groups = image.integers({groups_});
    const Term channels = sizes_of(image, 1, 2) / groups;
    Integers order = axes_between(0, rank_of(image) + 1);
    std::swap(order[0], order[2]);
    const Term grouped = reshaped(image, joined({batch, groups, channels, image_sizes_}));
    return reshaped(grouped.then("Transpose", {}, {{"perm", order}}), joined({channels, groups * batch, image_sizes_}));
  }

  /// The weight with its taps reversed, and the inputs and outputs of each group swapped.
  Term mirrored(const Term& weight) const {
    const auto each = [&](std::int64_t number) { return weight.integers(Integers(strides_.size(), number)); };
    const Term axes = weight.integers(axes_between(2, rank_of(weight)));
    const Term reversed =
        weight.then("Slice", {each(-1), each(std::numeric_limits<std::int64_t>::min()), axes, each(-1)});
    const Term groups = weight.integers({groups_});
    const Term outputs = sizes_of(weight, 0, 1) / groups;
    const Term inputs = sizes_of(weight, 1, 2);
    const Term grouped = reshaped(reversed, joined({groups, outputs, inputs, spatial_sizes(weight)}));
    return reshaped(with_axes_moved(grouped, 2, 1), joined({groups * inputs, outputs, spatial_sizes(weight)}));
  }

  Integers strides_;
  Integers dilations_;
  std::int64_t groups_;
  Term image_sizes_;
  Term covered_;  ///< From the first tap of the first place to the last tap of the last.
  Term before_;
  Term after_;  ///< Negative where the last place stops short of the image's end.
};

void give_bias(Backward& backward) {
  if (backward.wants(2)) {
    Integers axes = axes_between(0, rank_of(backward.seed()));
    std::erase(axes, 1);
    backward.give(2, summed(backward.seed(), axes, false));
  }
}

void conv(Backward& backward) {
  const Term weight = backward.input(1);
  const Window window(backward, backward.input(), backward.output(), spatial_sizes(weight));
  if (backward.wants(0)) {
    backward.give(0, window.spread(backward.seed(), weight));
  }
  if (backward.wants(1)) {
    backward.give(1, window.correlate(backward.input(), backward.seed()));
  }
  give_bias(backward);
}

void conv_transpose(Backward& backward) {
  const Term weight = backward.input(1);
  const Window window(backward, backward.output(), backward.input(), spatial_sizes(weight));
  if (backward.wants(0)) {
    backward.give(0, window.gather(backward.seed(), weight));
  }
  if (backward.wants(1)) {
    backward.give(1, window.correlate(backward.seed(), backward.input()));
  }
  give_bias(backward);
}

/// A pool's window, as a convolution with ones over each plane.
class PoolWindow {
 public:
  explicit PoolWindow(const Backward& backward)
      : x_(backward.input()),
        kernel_sizes_(x_.integers(backward.resolved("kernel_shape"))),
        window_(backward, x_, backward.output(), kernel_sizes_),
        ones_(plane_of_ones(kernel_sizes_)) {}

  Term plane_of_ones(const Term& sizes) const { return filled(joined({x_.integers({1, 1}), sizes}), x_.dtype(), 1); }
  Term sums(const Term& plane) const { return window_.gather(plane, ones_); }

  /// Gives each element of the image the sum of the values at the places that cover it.
  Term spread(const Term& places) const {
    const Term count = sizes_of(x_, 0, 1) * sizes_of(x_, 1, 2);
    const Term planes = reshaped(places, joined({count, x_.integers({1}), spatial_sizes(places)}));
    return shaped_like(window_.spread(planes, ones_), x_);
  }

 private:
  Term x_;
  Term kernel_sizes_;
  Window window_;
  Term ones_;
};

void average_pool(Backward& backward) {
  const PoolWindow window(backward);
  // What a window divides by depends on pads and on ceil_mode. The pool itself tells, from an image of ones.
  const Term ones = window.plane_of_ones(spatial_sizes(backward.input()));
  const Term weights = ones.then("AveragePool", {}, backward.attributes()) / or_one(window.sums(ones));
  backward.give(0, window.spread(backward.seed() * weights));
}

/// The slope of a norm is sign(x) * |x|^(p - 1) / norm^(p - 1). `spread` takes the norms' part to the elements.
void give_norm_slopes(Backward& backward, const std::function<Term(const Term&)>& spread) {
  const Term x = backward.input();
  const Term order = x.number(static_cast<double>(backward.attributes().integer("p") - 1));
  const Term scaled = backward.seed() / or_one(backward.output()).then("Pow", {order});
  backward.give(0, x.then("Sign") * x.then("Abs").then("Pow", {order}) * spread(scaled));
}

void lp_pool(Backward& backward) {
  give_norm_slopes(backward, [&](const Term& scaled) { return PoolWindow(backward).spread(scaled); });
}

void global_lp_pool(Backward& backward) {
  give_norm_slopes(backward, [](const Term& scaled) { return scaled; });
}

/// Of elements that tie, the first gets the gradient.
void max_pool(Backward& backward) {
  Builder& builder = backward.builder();
  Attributes attributes = backward.attributes();
  attributes.set("storage_order", 0);
  const Term indices(builder, builder.ops("MaxPool", {backward.input().id()}, 2, attributes)[1]);
  backward.give(0, added_at(backward.input(), indices + 1, backward.seed()));
}

void max_unpool(Backward& backward) {
  backward.give(0, flattened(backward.seed()).then("Gather", {backward.input(1)}));
}

}  // namespace

void of_windows(OpRegistry& registry) {
  registry.set_gradient("Conv", conv);
  registry.set_gradient("ConvTranspose", conv_transpose);
  registry.set_gradient("AveragePool", average_pool);
  registry.set_gradient("LpPool", lp_pool);
  registry.set_gradient("GlobalLpPool", global_lp_pool);
  registry.set_gradient("MaxPool", max_pool);
  registry.set_gradient("MaxUnpool", max_unpool);
}

}  // namespace tenon::derivatives
