// What a user should hear about where a model's nodes went.
#pragma once

#include "core/plan/schedule.hpp"

namespace tenon {

/// Throws if the config places a fusion that the model does not have. Warns, once, if a call would cross to a device
/// and back again and again.
void review_placement(const Schedule& main);

}  // namespace tenon
