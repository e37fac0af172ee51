// A constant scaling and shift by channel, which a convolution or a normalisation has absorbed.
#pragma once

#include <vector>

namespace tenon::cpu {

/// x * scale + shift, with a number for each channel. Both are empty if it changes nothing.
struct ChannelAffine {
  std::vector<float> scale;
  std::vector<float> shift;
};

}  // namespace tenon::cpu
