// Fuses the Reshape and the Transpose between an image [N, C, H, W] and its pixels as tokens [N, H * W, C]. An image
// with its channels last has the bytes of those tokens, but a Reshape on its own would need it dense.
#include <algorithm>
#include <array>
#include <memory>

#include "fusion_name.hpp"
#include "movement/kernels.hpp"
#include "movement/rearrangement.hpp"

namespace tenon::cpu {
namespace {

constexpr std::array<std::int64_t, 3> exchange{0, 2, 1};

/// Whether the Reshape only merges or splits the axes of the pixels. Any other needs a dense image.
bool keeps_channels(kit::Node reshape) {
  return std::ranges::equal(reshape.input(0).shape().first(2), reshape.output().shape().first(2));
}

Region as_pixels(Region image) {
  image.strides = {image.strides[0], image.strides[1], image.strides.back()};
  return image;
}

std::unique_ptr<kit::Prepared> prepare_tokens(const kit::Preparation& node) {
  const kit::Node reshape = node.member(0);
  auto moves = std::make_unique<Rearrangement>(node);
  Region source = keeps_channels(reshape) ? as_pixels(moves->read(node, 0))
                                          : Region{Region::Side::input, 0, dense_strides(reshape.output().shape())};
  source.strides = permuted(source.strides, exchange);
  if (moves->copy(node.output().shape(), source, moves->write(node, 0, false)).is_plain()) {
    node.allow_in_place(0, 0);
  }
  return moves;
}

std::unique_ptr<kit::Prepared> prepare_image(const kit::Preparation& node) {
  const kit::Node reshape = node.member(1);
  const kit::Sizes shape = reshape.input(0).shape();
  auto moves = std::make_unique<Rearrangement>(node);
  Region source = moves->read(node, 0);
  source.strides = permuted(source.strides, exchange);
  const Region target = keeps_channels(reshape) ? as_pixels(moves->write(node, 0, true))
                                                : Region{Region::Side::output, 0, dense_strides(shape)};
  if (moves->copy(shape, source, target).is_plain()) {
    node.allow_in_place(0, 0);
  }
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
      graph.fuse({joined_operators(members),
                  members,
                  {first.input(0)},
                  {second.output()},
                  {.prepare = makes_tokens ? prepare_tokens : prepare_image}});
    }
  });
}

}  // namespace tenon::cpu
