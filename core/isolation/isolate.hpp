// Crash isolation: runs a backend in a worker process, and shows it to the rest of the core as a backend on the host.
//
// The worker is a whole runtime that is handed typed graphs, so no call of the plugin's ever crosses to the app.
#pragma once

#include <memory>
#include <string>

#include "core/execute/platform.hpp"

namespace tenon {

/// A Platform::Isolator.
std::unique_ptr<Proxy> open_in_worker(const Platform& platform, const std::string& listed);

}  // namespace tenon
