// Rules for Fourier transforms, windows and filter banks.
#pragma once

#include "shape_inference/rule.hpp"

namespace tenon::rules {

/// Resolves `axis` and `length`.
void dft(Rule& rule);
/// Resolves `step` and `length`.
void stft(Rule& rule);
void cosine_window(Rule& rule);
void mel_weights(Rule& rule);

}  // namespace tenon::rules
