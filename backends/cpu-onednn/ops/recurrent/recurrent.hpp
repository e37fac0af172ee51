// The kernels for RNN, GRU, LSTM and com.microsoft's DynamicQuantizeLSTM, with constant weights and the default
// activations.
#pragma once

#include "tenon/kit/registry.hpp"

namespace tenon::cpu {

void add_recurrent_kernels(kit::Registry& registry);

}  // namespace tenon::cpu
