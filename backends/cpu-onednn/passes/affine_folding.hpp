// Folds constant scalings and shifts by channel into the kernel before them.
#pragma once

#include <vector>

#include "ops/channel_affine.hpp"
#include "tenon/kit/graph.hpp"

namespace tenon::cpu {

/// Follows `value` through each BatchNormalization, Add, Sub and Mul of constants, and each Div by powers of two, that
/// alone reads it. Folds them into `affine`, adds them to `members`, and gives the value that they end in.
kit::Tensor fold_channel_affines(const kit::Graph& graph, kit::Tensor value, ChannelAffine& affine,
                                 std::vector<kit::Node>& members);

}  // namespace tenon::cpu
