// The host's side of tenon_host: the log, the thread pool and the host's extensions.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/os/thread_pool.hpp"
#include "tenon/abi/host.h"
#include "tenon/config.hpp"

namespace tenon {

struct HostExtension {
  std::string_view name;
  std::uint32_t version = 0;
  const void* table = nullptr;
};

/// Writes one line to standard error.
void log_to_stderr(LogLevel level, std::string_view line);

class Host : public tenon_host {
 public:
  /// 0 threads follows the machine. The extensions' tables are static.
  Host(int threads, LogLevel level, std::vector<HostExtension> extensions = {}, LogCallback log_callback = {});
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;

  bool logs(LogLevel level) const;
  void write_log(LogLevel level, std::string_view text) const;

 private:
  mutable ThreadPool pool_;
  LogLevel log_level_;
  LogCallback log_callback_;
  std::vector<HostExtension> extensions_;
};

/// The host's side of tenon_error. It allocates nothing until a fault is reported.
class ErrorSink : public tenon_error {
 public:
  ErrorSink();

  const std::string& text() const { return text_; }
  /// Throws what was reported, unless the status is TENON_OK.
  void check(tenon_status status) const;

 private:
  std::string text_;
};

}  // namespace tenon
