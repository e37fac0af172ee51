// Runs a kernel that appends in place as a decoder would, with its state carried from call to call.
#pragma once

#include "cli/feeds.hpp"

namespace tenon::cli {

/// Throws if carrying gives other results than feeding the state by hand, or if a call that fails changes the state.
void check_carried_calls(const Program& program, const Carry& carry, const Feed& first_feed);

}  // namespace tenon::cli
