// Softmax over one lane, for the kernels that have it as a step.
#pragma once

#include <span>

namespace tenon::reference::nn {

void softmax(std::span<double> lane);

}  // namespace tenon::reference::nn
