// Constant scalings and shifts by channel, which a kernel before them can absorb.
#pragma once

#include <vector>

#include "tenon/kit/graph.hpp"

namespace tenon::cpu {

/// x * scale + shift, with a number for each channel. Both are empty if it changes nothing.
struct ChannelAffine {
  std::vector<float> scale;
  std::vector<float> shift;
};

/// Follows `value` through each BatchNormalization, Add, Sub and Mul of constants, and each Div by powers of two, that
/// alone reads it. Folds them into `affine`, adds them to `members`, and gives the value that they end in.
kit::Tensor fold_channel_affines(const kit::Graph& graph, kit::Tensor value, ChannelAffine& affine,
                                 std::vector<kit::Node>& members);

}  // namespace tenon::cpu
