// Configs with isolated backends, and what the system says of their processes.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <mutex>
#include <sstream>
#include <thread>

#include "tenon/tenon.hpp"
#include "tests/isolation/orders.h"
#include "tests/support/build_tree.hpp"
#include "tests/support/plans.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {

using Settings = std::map<std::string, std::string>;

/// One backend with these settings, and then reference.
inline Config in_process(const std::string& backend, Settings settings = {}) {
  Config config = config_for({backend, "reference"});
  config.backends.resize(backend == "reference" ? 1 : 2);
  config.plugin_path = {build_tree() / "tests/isolation", build_tree() / "core/isolation/worker"};
  if (!settings.empty()) {
    config.backend_settings[backend] = std::move(settings);
  }
  return config;
}

inline Config isolating(const std::string& backend, Settings settings = {}) {
  Config config = in_process(backend, std::move(settings));
  config.isolate = {backend};
  return config;
}

/// Collects a runtime's warnings. It must outlive the runtime.
class Warnings {
 public:
  Config of(Config config) {
    config.log_level = LogLevel::warning;
    config.log_callback = [this](LogLevel /*level*/, std::string_view line) {
      const std::scoped_lock lock(mutex_);
      lines_.emplace_back(line);
    };
    return config;
  }

  std::size_t count(std::string_view words = "") const {
    const std::scoped_lock lock(mutex_);
    return std::ranges::count_if(lines_, [&](const std::string& line) { return line.find(words) != line.npos; });
  }

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> lines_;
};

/// Two regions of the unruly backend, around a node of reference. Its first Relu gets the first element as it is.
inline constexpr const char* two_regions =
    "g (float[n] x) => (float[n] y) { a = Neg(x)  b = Neg(a)  [obeys] c = Relu(b)  d = Sign(c)  y = Neg(d) }";

/// Whether that model gives the right answer for a list that starts with an order, or with any other positive number.
inline bool is_right(const Program& program, int first = 1, std::int64_t length = 3) {
  std::vector<float> x(length, -2);
  std::vector<float> y(length, 0);
  x.front() = static_cast<float>(first);
  y.front() = -1;
  return difference(run(program, {Tensor::from({length}, x)}).at(0), Tensor::from({length}, y)).empty();
}

inline std::string text_of(const std::filesystem::path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

/// The letter of its state and its parent, or nothing once it is gone.
inline std::optional<std::pair<char, pid_t>> process_status(const std::string& id) {
  const std::string line = text_of("/proc/" + id + "/stat");
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  std::pair<char, pid_t> status;
  return fields >> status.first >> status.second ? std::optional(status) : std::nullopt;
}

/// Zombies too.
inline std::vector<pid_t> children() {
  std::vector<pid_t> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const std::string id = entry.path().filename();
    if (const auto status = std::isdigit(id.front()) != 0 ? process_status(id) : std::nullopt;
        status && status->second == getpid()) {
      found.push_back(std::stoi(id));
    }
  }
  return found;
}

/// Waits for a minute at most.
template <typename Condition>
bool comes_true(const Condition& holds) {
  for (int turn = 0; turn < 60'000 && !holds(); ++turn) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return holds();
}

inline bool dies(pid_t process) {
  return comes_true([&] { return process_status(std::to_string(process)).value_or(std::pair('Z', 0)).first == 'Z'; });
}

/// Returns once all of its threads have gone.
inline void kill_only_worker() {
  const std::vector<pid_t> workers = children();
  REQUIRE(workers.size() == 1);
  kill(workers.front(), SIGKILL);
  siginfo_t news{};
  waitid(P_PID, workers.front(), &news, WEXITED | WNOWAIT);
}

}  // namespace tenon::testing
