// The config of a session's Runtime.
#pragma once

#include "ort_api.hpp"
#include "tenon/config.hpp"

namespace tenon::ort {

/// From the file that TENON_CONFIG names, if any, and then from the environment.
Config ambient_config();
/// The same, overridden by the provider's options. Its messages go to the session's logger.
Config session_config(Ort::ConstSessionOptions options, Ort::Logger logger);

void log(const Ort::Logger& logger, OrtLoggingLevel level, const std::string& message);

}  // namespace tenon::ort
