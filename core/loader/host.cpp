// The host's services as a C table.
#include "core/loader/host.hpp"

#include <algorithm>
#include <new>
#include <utility>

#include <cstdio>
#include "core/files/config_text.hpp"
#include "shape_inference/fail.hpp"
#include "tenon/kit/guard.hpp"

namespace tenon {
namespace {

int resolve_threads(int threads) {
  if (threads < 0 || threads > most_threads) {
    invalid("the number of threads must be from 0 to {}, got {}", most_threads, threads);
  }
  return threads == 0 ? available_threads() : threads;
}

static_assert(static_cast<int>(LogLevel::debug) == TENON_LOG_DEBUG &&
              static_cast<int>(LogLevel::error) == TENON_LOG_ERROR);

const Host& host_of(const tenon_host* table) { return *static_cast<const Host*>(table); }

}  // namespace

void log_to_stderr(LogLevel level, std::string_view line) {
  const std::string_view name = log_level_names[static_cast<std::size_t>(level)];
  // One call keeps the line whole among threads, and the C library frees its lock in the child of a fork.
  static_cast<void>(std::fputs(fmt::format("tenon: {}: {}\n", name, line).c_str(), stderr));
}

Host::Host(int threads, LogLevel level, std::vector<HostExtension> extensions, LogCallback log_callback)
    : tenon_host{},
      pool_(resolve_threads(threads)),
      log_level_(level),
      log_callback_(log_callback ? std::move(log_callback) : log_to_stderr),
      extensions_(std::move(extensions)) {
  size = sizeof(tenon_host);
  thread_count = static_cast<std::uint32_t>(pool_.thread_count());
  log = [](const tenon_host* host, tenon_log_level severity, const char* message) {
    const auto known = static_cast<LogLevel>(std::clamp<int>(severity, TENON_LOG_DEBUG, TENON_LOG_ERROR));
    host_of(host).write_log(known, message != nullptr ? message : "");
  };
  parallel_for = [](const tenon_host* host, std::uint64_t count, tenon_task task, void* context) {
    host_of(host).pool_.parallel_for(count, task, context);
  };
  extension = [](const tenon_host* host, const char* name, std::uint32_t version) -> const void* {
    for (const HostExtension& offered : host_of(host).extensions_) {
      if (name != nullptr && offered.name == name && offered.version == version) {
        return offered.table;
      }
    }
    return nullptr;
  };
}

bool Host::logs(LogLevel level) const { return level != LogLevel::off && level >= log_level_; }

void Host::write_log(LogLevel level, std::string_view text) const {
  if (logs(level)) {
    ErrorSink dropped;  // Destructors log too, so a line that cannot be written is lost.
    kit::guard(&dropped, [&] { log_callback_(level, one_line(text)); });
  }
}

ErrorSink::ErrorSink() : tenon_error{} {
  report = [](tenon_error* error, tenon_status status, const char* reason) {
    std::string& text = static_cast<ErrorSink*>(error)->text_;
    try {
      text = one_line(reason != nullptr ? reason : "");
    } catch (const std::bad_alloc&) {
      text = "out of memory";  // Short enough to need none.
    }
    return status;
  };
  message = [](const tenon_error* error) { return static_cast<const ErrorSink*>(error)->text_.c_str(); };
}

void ErrorSink::check(tenon_status status) const {
  if (status == TENON_OK) {
    return;
  }
  const bool is_known = status == TENON_UNSUPPORTED || status == TENON_INVALID;
  throw Error(is_known ? static_cast<Status>(status) : Status::failed,
              text_.empty() ? fmt::format("the plugin returned status {} and gave no reason", status) : text_);
}

}  // namespace tenon
