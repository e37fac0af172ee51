// The host's side of abi/async.h.
#pragma once

#include "core/execute/kernel_call.hpp"
#include "tenon/abi/async.h"

namespace tenon {

const tenon_async_api& async_extension();

/// Runs the call's kernel, and waits for it if it finishes later. An engine gives the thread's place to another task
/// meanwhile.
tenon_status run_to_end(KernelCall& call, tenon_error* error);

}  // namespace tenon
