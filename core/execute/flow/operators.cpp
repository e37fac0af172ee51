#include "core/execute/core_call.hpp"

namespace tenon {

void run_core_operator(CoreCall& call) { unsupported("this build cannot run {}", call.node().op); }

}  // namespace tenon
