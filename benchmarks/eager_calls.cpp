// Times eager calls and measures their memory, for eager.py. It prints one JSON object.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <fstream>
#include <string>
#include <vector>

#include "tenon/tenon.hpp"

namespace {

using tenon::Array;

/// The median over batches of the time of one call, in microseconds.
template <typename Call>
double time_of(const Call& call) {
  constexpr int calls_per_batch = 20'000;
  std::vector<double> times(25);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    for (int index = 0; index < calls_per_batch; ++index) {
      call();
    }
    tenon::wait_for_all();
    time =
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / calls_per_batch;
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// getrusage would count the process that started this one too.
long peak_kibibytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (long size = 0; word == "VmHWM:" && status >> size) {
      return size;
    }
  }
  throw tenon::Error(tenon::Status::failed, "/proc/self/status does not give the peak of memory");
}

/// Each call needs the result of the last, and is too large to run inline, so the caller is always ahead of the worker.
long peak_after_queueing(int calls) {
  const Array one = Array::full(tenon::DType::float32, {1 << 13}, 1);
  Array total = Array::full(tenon::DType::float32, {1 << 13}, 0);
  for (int index = 0; index < calls; ++index) {
    total = total + one;
  }
  if (total.read().values<float>().back() != static_cast<float>(calls)) {
    throw tenon::Error(tenon::Status::failed, "the queued calls gave a wrong sum");
  }
  return peak_kibibytes();
}

}  // namespace

int main() try {
  // This comes first, since locks and counts cost more once a process has a second thread.
  const long early_peak = peak_after_queueing(50'000);
  const long late_peak = peak_after_queueing(1'000'000);
  const Array left = Array::full(tenon::DType::float32, {16}, 1);
  const Array right = Array::full(tenon::DType::float32, {16}, 0);
  const double add = time_of([&] { return left + right; });
  const double add_in_place = time_of([&] { left += right; });
  std::printf(R"({"add": %f, "add_in_place": %f, "early_peak_kib": %ld, "late_peak_kib": %ld})"
              "\n",
              add, add_in_place, early_peak, late_peak);
} catch (const std::exception& fault) {
  std::fprintf(stderr, "%s\n", fault.what());
  return 1;
}
