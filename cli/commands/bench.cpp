// `tenon bench`: times whole calls, from host input to host output.
#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <future>
#include <limits>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "cli/caller.hpp"
#include "cli/command.hpp"
#include "cli/feeds.hpp"
#include "cli/model.hpp"
#include "cli/process.hpp"
#include "cli/settings.hpp"
#include "cli/staged_files.hpp"
#include "cli/terminal.hpp"
#include "core/os/file_writer.hpp"
#include "core/report/json.hpp"
#include "core/report/timeline.hpp"
#include "tenon/kit/random.hpp"

namespace tenon::cli {
namespace {

constexpr double default_seconds = 2;
constexpr double longest_seconds = 1e6;
constexpr double longest_warm_up_ms = 200;
constexpr std::int64_t most_callers = 1024;
constexpr std::size_t most_profiled_calls = 10;

/// Keeps a uniform sample of the times, so that a million calls do not show up as the model's memory.
struct Timings {
  static constexpr std::size_t most_samples = 32768;

  std::vector<double> samples;
  std::uint64_t count = 0;
  double total = 0;
  double least = std::numeric_limits<double>::infinity();

  void add(double time) {
    ++count;
    total += time;
    least = std::min(least, time);
    if (samples.size() < most_samples) {
      samples.push_back(time);
    } else if (const std::uint64_t slot = kit::Random(0).bits(count) % count; slot < most_samples) {
      samples[slot] = time;
    }
  }
};

/// How long to measure: a number of calls, or else a time.
struct Budget {
  std::optional<std::int64_t> runs;
  double milliseconds = 0;
};

/// Makes a plan for each feed, then lets caches and clocks settle for a tenth of the budget.
void warm_up(Caller& caller, std::size_t feed_count, const Budget& budget) {
  for (std::size_t feed = 1; feed < feed_count; ++feed) {
    caller.call();
  }
  const double limit = budget.runs ? longest_warm_up_ms : std::min(longest_warm_up_ms, budget.milliseconds / 10);
  const std::int64_t most_calls = budget.runs ? *budget.runs / 10 : std::numeric_limits<std::int64_t>::max();
  const Clock::time_point start = Clock::now();
  for (std::int64_t call = 0; call <= most_calls && milliseconds(Clock::now() - start) < limit; ++call) {
    caller.call();
  }
}

/// Each caller spends the whole budget, on a thread of its own. The first one's is this thread.
Timings measure(std::vector<Caller>& callers, std::size_t feed_count, const Budget& budget) {
  ProgressBar bar("Timing");
  Timings timings;
  std::mutex mutex;
  const Clock::time_point start = Clock::now();
  const auto spend_budget = [&](std::size_t caller) {
    double done = 0;
    for (std::uint64_t calls = 1; done < 1; ++calls) {
      const double time = callers[caller].call();
      const auto count = static_cast<double>(calls);
      done = budget.runs ? count / static_cast<double>(*budget.runs)
                         : std::min(count / static_cast<double>(feed_count),
                                    milliseconds(Clock::now() - start) / budget.milliseconds);
      const std::scoped_lock lock(mutex);
      timings.add(time);
      if (caller == 0) {
        bar.update(done);
      }
    }
  };
  std::vector<std::future<void>> others;
  for (std::size_t caller = 1; caller < callers.size(); ++caller) {
    others.push_back(std::async(std::launch::async, spend_budget, caller));
  }
  spend_budget(0);
  for (std::future<void>& other : others) {
    other.get();
  }
  return timings;
}

struct Figures {
  Timings timings;
  double first_result_ms = 0;
  double peak_rss_mb = 0;
};

Figures bench(const Program& program, const std::vector<Feed>& feeds, std::size_t caller_count, const Budget& budget) {
  std::vector<Caller> callers;
  callers.emplace_back(program, feeds).call();
  const double first_result_ms = milliseconds(Clock::now() - process_start());
  while (callers.size() < caller_count) {
    callers.emplace_back(program, feeds).call();
  }
  for (Caller& caller : callers) {
    warm_up(caller, feeds.size(), budget);
  }
  Timings timings = measure(callers, feeds.size(), budget);
  return {std::move(timings), first_result_ms, peak_rss_mb()};
}

Json as_json(const Figures& figures, const std::optional<Timeline>& profile) {
  const Timings& timings = figures.timings;
  Json members{{"median_ms", percentile(timings.samples, 0.5)},
               {"mean_ms", timings.total / static_cast<double>(timings.count)},
               {"min_ms", timings.least},
               {"p90_ms", percentile(timings.samples, 0.9)},
               {"runs", timings.count},
               {"first_result_ms", figures.first_result_ms},
               {"peak_rss_mb", figures.peak_rss_mb}};
  if (profile) {
    members["operators"] = profile->operators();
  }
  return members;
}

std::string as_text(const Figures& figures, const std::optional<Timeline>& profile) {
  const Timings& timings = figures.timings;
  Table table("ll");
  table.add({"Median", fmt::format("{:.4g} ms over {} (min {:.4g}, p90 {:.4g})", percentile(timings.samples, 0.5),
                                   counted(timings.count, "call"), timings.least, percentile(timings.samples, 0.9))});
  table.add({"First result", fmt::format("{:.1f} ms from process start", figures.first_result_ms)});
  table.add({"Peak memory", fmt::format("{:.1f} MiB", figures.peak_rss_mb)});
  return (profile ? profile->tables() + '\n' : "") + table.to_string();
}

void run_bench(const Arguments& arguments) {
  const Budget budget{arguments.integer("--runs", 1, std::numeric_limits<std::int64_t>::max()),
                      1e3 * arguments.number("--seconds", 1e-3, longest_seconds).value_or(default_seconds)};
  const auto caller_count = static_cast<std::size_t>(arguments.integer("--callers", 1, most_callers).value_or(1));
  const Config config = config_from(arguments);
  const Program program = load_program(arguments.text("MODEL"), config);
  const std::vector<Feed> feeds = given_or_random_feeds(arguments, config, program);
  const Figures figures = bench(program, feeds, caller_count, budget);

  // Observing costs time, so it gets calls of its own.
  std::optional<Timeline> profile;
  StagedFiles staged;
  if (arguments.has("--profile")) {
    const std::size_t calls = std::clamp<std::size_t>(figures.timings.count / feeds.size(), 1, most_profiled_calls);
    const std::string trace = document(profile.emplace(program, feeds, calls).trace());
    staged.add(arguments.text("--profile"), [&](const std::filesystem::path& file) { write_file(file, {trace}); });
  }
  print(arguments.has("--json") ? document(as_json(figures, profile)) : as_text(figures, profile));
  staged.commit();
}

}  // namespace

Command bench_command() {
  return {.name = "bench",
          .summary = "Time whole calls, from host input to host output",
          .details = R"(Calls cycle through the --inputs folders. With no input given, the data is
seeded and random. The trace opens in Perfetto or chrome://tracing.

Example:
  tenon bench model.onnx --dim batch=1 --threads 4 --profile trace.json)",
          .options = with_model_options({
              input_option(),
              inputs_option(true),
              {"--seconds", "S", "Measure for this long (default: 2)"},
              {.name = "--runs", .value = "N", .help = "Measure this many calls instead", .excludes = "--seconds"},
              {"--callers", "N", "Call from N threads at once, which share the model (default: 1)"},
              json_option(),
              {"--profile", "FILE", "Write a Chrome trace, and print the time by operator and backend"},
          }),
          .run = run_bench};
}

}  // namespace tenon::cli
