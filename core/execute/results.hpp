// Hands a graph's results to the caller.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "tenon/tensor.hpp"

namespace tenon {

/// Writes a result into the caller's tensor at `position`, or puts there a value that shares memory with
/// nothing else: no input, no constant and no other output.
void deliver(const Value& result, std::string_view name, std::span<const Value> inputs, std::span<Value> outputs,
             std::size_t position, bool may_stay_on_device);

/// Whether any of the values has memory in common with the tensor.
bool overlaps(const Tensor& tensor, std::span<const Value> values);

}  // namespace tenon
