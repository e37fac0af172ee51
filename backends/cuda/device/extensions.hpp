// The tables through which the host uses memory, streams, events and CUDA graphs.
#pragma once

#include "backend.hpp"

namespace tenon::cuda {

void add_memory_and_streams(Backend& backend);
void add_capture(Backend& backend);

}  // namespace tenon::cuda
