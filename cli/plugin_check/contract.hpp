// The checks that need no operator. Each throws an Error for what it finds wrong.
#pragma once

#include <filesystem>

#include "cli/plugin_check/leaks.hpp"
#include "core/loader/plugins.hpp"

namespace tenon::cli {

/// The library exports its entry point and nothing else, and imports nothing of Tenon's.
void check_symbols(const std::filesystem::path& file);
/// The entry point states its own version to any host, and is the same each time.
void check_handshake(const std::filesystem::path& file);

/// Makes, uses and frees some buffers, a stream and an event. The backend must outlive it.
Cycle device_cycle(const Backend& backend);
/// Copies at offsets arrive whole and touch nothing else, on each device and between them, and nothing leaks.
void check_memory(const Backend& backend, const Announce& announce);
/// A stream keeps its order, a wait ends after the work, and an event orders two streams.
void check_streams(const Backend& backend, const Announce& announce);

}  // namespace tenon::cli
