// The numbers that the 4-bit codes of bitsandbytes stand for, as fractions of their block's largest magnitude.
#pragma once

#include <array>

namespace tenon::kit {

using Codebook = std::array<float, 16>;

/// The highest bit is the sign.
inline constexpr Codebook fp4_codebook{
    0.0F,  1.0F / 192,  2.0F / 3,  1.0F,  1.0F / 3,  0.5F,  1.0F / 6,  0.25F,
    -0.0F, -1.0F / 192, -2.0F / 3, -1.0F, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F,
};

/// QLoRA's NormalFloat: quantiles of the normal distribution.
inline constexpr Codebook nf4_codebook{
    -1.0F,         -0.696192801F, -0.525073051F, -0.394917488F, -0.284441382F, -0.18477343F, -0.0910500363F, 0.0F,
    0.0795802996F, 0.160930201F,  0.246112302F,  0.337915242F,  0.440709829F,  0.562617004F, 0.722956836F,   1.0F,
};

}  // namespace tenon::kit
