// The Fourier transforms.
#pragma once

#include "tenon/kit/registry.hpp"

namespace tenon::cpu {

/// DFT and STFT.
void add_fourier_kernels(kit::Registry& registry);

}  // namespace tenon::cpu
