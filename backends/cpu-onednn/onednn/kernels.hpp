// The kernels that oneDNN runs. Loading that library takes 9 ms and 4 to 9 MiB, which is more than a small model
// needs in all. So they lie in a file of their own, which is built with the backend and opened on first use.
#pragma once

#include <memory>

#include "tenon/kit/kernel.hpp"

namespace tenon::cpu {

/// What that file exports for each kernel. Operands are float32 with their channels last.
using PrepareWithOnednn = void(const kit::Preparation& preparation, std::unique_ptr<kit::Prepared>& prepared);

std::unique_ptr<kit::Prepared> prepare_with_onednn(const char* symbol, const kit::Preparation& preparation);

}  // namespace tenon::cpu
