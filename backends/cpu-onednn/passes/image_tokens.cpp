// Fuses the Reshape and the Transpose between an image [N, C, H, W] and its pixels as tokens [N, H * W, C]. An image
// with its channels last has the bytes of those tokens, but a Reshape on its own would need it dense.
#include <algorithm>
#include <array>
#include <memory>

#include "ops/movement/rearrangement.hpp"
#include "passes/passes.hpp"
#include "tenon/kit/pattern.hpp"

namespace tenon::cpu {
namespace {

constexpr std::array<std::int64_t, 3> exchange{0, 2, 1};

/// Whether the Reshape only merges or splits the axes of the pixels. Any other needs a dense image.
bool keeps_channels(kit::Node reshape) {
  return std::ranges::equal(reshape.input(0).shape().first(2), reshape.output().shape().first(2));
}

/// Sees an image as [N, C, H * W].
kit::StridedView as_pixels(const kit::StridedView& image) {
  return {{image.shape[0], image.shape[1], kit::product(kit::Sizes(image.shape).subspan(2))},
          {image.strides[0], image.strides[1], image.strides.back()}};
}

std::unique_ptr<kit::Prepared> prepare_tokens(const kit::Preparation& node) {
  const kit::Node reshape = node.member(0);
  auto moves = std::make_unique<Rearrangement>(node);
  const kit::StridedView source = keeps_channels(reshape) ? as_pixels(moves->read(node, 0))
                                                          : kit::StridedView::contiguous(reshape.output().shape());
  moves->add({source.permuted(exchange), moves->write(node, 0, false)});
  moves->allow_in_place(node);
  return moves;
}

std::unique_ptr<kit::Prepared> prepare_image(const kit::Preparation& node) {
  const kit::Node reshape = node.member(1);
  auto moves = std::make_unique<Rearrangement>(node);
  const kit::StridedView source = moves->read(node, 0).permuted(exchange);
  moves->add({source, keeps_channels(reshape) ? as_pixels(moves->write(node, 0, true))
                                              : kit::StridedView::contiguous(source.shape)});
  moves->allow_in_place(node);
  return moves;
}

}  // namespace

void fuse_image_tokens(const kit::Graph& graph) {
  const auto exchanges = [](kit::Node node) {
    return node.is("Transpose") && std::ranges::equal(node.integers("perm"), exchange);
  };
  graph.for_each_node([&](kit::Node first) {
    if ((!first.is("Reshape") && !exchanges(first)) || !refuse_unless_movable(first).empty()) {
      return;
    }
    const kit::Node second = graph.sole_consumer(first.output());
    const bool makes_tokens = first.is("Reshape") && first.input(0).rank() > 3 && exchanges(second);
    const bool makes_image = exchanges(first) && second.is("Reshape") && second.output().rank() > 3;
    if (makes_tokens || makes_image) {
      const std::vector members{first, second};
      graph.fuse({kit::fusion_name(members),
                  members,
                  {first.input(0)},
                  {second.output()},
                  {.prepare = makes_tokens ? prepare_tokens : prepare_image}});
    }
  });
}

}  // namespace tenon::cpu
