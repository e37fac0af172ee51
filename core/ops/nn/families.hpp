// The groups of neural-network operators, each in the file of its name.
#pragma once

#include "core/ops/registry.hpp"

namespace tenon::nn {

void define_convolutions(OpRegistry& registry);
void define_pools(OpRegistry& registry);
void define_normalizations(OpRegistry& registry);
void define_softmaxes(OpRegistry& registry);
void define_losses(OpRegistry& registry);
void define_sampling(OpRegistry& registry);
void define_recurrent(OpRegistry& registry);
void define_attention(OpRegistry& registry);

/// Adds the attributes that every sliding window has, and states its facts and then `more_form`.
Define with_window(Define definition, std::string_view more_form = {});

}  // namespace tenon::nn
