// What the fuzzers run. A target takes any bytes, and throws a tenon::Error or nothing.
#pragma once

#include <string_view>

namespace tenon::testing {

using FuzzTarget = void (*)(std::string_view bytes);

/// "model" imports and infers, and "npy" and "config" read such a file.
FuzzTarget fuzz_target(std::string_view name);

}  // namespace tenon::testing
