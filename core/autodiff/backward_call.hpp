// Queues the work of a BackwardPlan on arrays.
#pragma once

#include <span>
#include <vector>

#include "core/autodiff/backward_plan.hpp"

namespace tenon {

/// Each node is an eager call of its own, which a tape, a trace or sparse storage can serve. The gradients are by
/// input, and no array stands for zeros.
std::vector<Array> follow(const BackwardPlan& plan, std::vector<Array> given, const Device& device);

/// Compiles the nodes into one call, so that backends fuse them and their inner values share an arena. The arrays are
/// dense, and on the device. `sums` has, by input, the sum of its gradient so far or no array. Where this takes a sum
/// out of there, it returns the new one in place of the share, which is then added by the kernel that makes it.
std::vector<Array> run_as_one_call(const BackwardPlan& plan, std::vector<Array> given, std::span<Array> sums,
                                   const Device& device, std::string_view op);

/// The type without the elements. It waits only for a shape that depends on data.
ValueType type_of(const Array& array);
/// With them, if the operator's rule reads them.
ValueType type_of_input(const Definition& definition, std::size_t position, const Array& input);

}  // namespace tenon
