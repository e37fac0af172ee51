// Asks the kernel about this process.
#include "cli/process.hpp"

#include <cstdlib>
#include <ctime>
#include <string>
#include <string_view>

#include "core/os/file_bytes.hpp"
#include "shape_inference/fail.hpp"

namespace tenon::cli {

Clock::time_point process_start() {
  static const Clock::time_point start = [] {
    timespec used{};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return Clock::now() - std::chrono::seconds(used.tv_sec) - std::chrono::nanoseconds(used.tv_nsec);
  }();
  return start;
}

double peak_rss_mb() {
  // getrusage would count the parent's peak as well.
  constexpr std::string_view field = "VmHWM:";
  const std::string status(FileBytes::open("/proc/self/status")->bytes());
  const std::size_t position = status.find(field);
  if (position == std::string::npos) {
    failed("/proc/self/status does not give the peak memory");
  }
  return std::strtod(&status[position + field.size()], nullptr) / 1024;
}

}  // namespace tenon::cli
