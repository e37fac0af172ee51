#include "cli/tune/search.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <optional>

#include "cli/caller.hpp"
#include "cli/model.hpp"
#include "cli/terminal.hpp"
#include "cli/tune/config_writer.hpp"
#include "cli/tune/listing.hpp"
#include "cli/tune/moves.hpp"
#include "tenon/cancellation.hpp"

namespace tenon::cli {
namespace {

constexpr double never = std::numeric_limits<double>::infinity();
/// A candidate has to beat the one before by more than timings vary.
constexpr double clear_gain = 0.97;
/// Past these multiples of the best time, a candidate is timed no further, and is stopped within a call.
constexpr double hopeless_ratio = 2;
constexpr double abandoned_ratio = 20;
constexpr double shortest_patience_ms = 2000;
constexpr double timing_ms = 200;
constexpr std::size_t fewest_rounds = 5;
constexpr std::size_t profiled_calls = 3;
constexpr int final_rounds = 3;

class PlacementSearch {
 public:
  PlacementSearch(const std::filesystem::path& model, const Config& config, const std::vector<Feed>& feeds,
                  Clock::duration budget)
      : model_(model), config_(config), feeds_(feeds), listed_(listed_backends(config)), budget_(budget) {}

  Tuning run() {
    // The host comes first, so that a bad placement can be given up early.
    std::optional<TimedPlacement> single = time_fewer([](const ListedBackend& backend) { return backend.is_on_host; });
    const TimedPlacement listed = time_fewer([](const ListedBackend& /*backend*/) {
                                    return true;
                                  }).value_or(TimedPlacement{"as listed", config_, never});
    for (const ListedBackend& first : listed_) {
      keep_faster(single, time_fewer([&](const ListedBackend& backend) {
                    return &backend == &first || (&backend > &first && backend.is_on_host);
                  }));
    }
    if (!single || std::isinf(single->milliseconds)) {
      single = listed;
    }
    if (std::isinf(single->milliseconds)) {
      throw first_fault_.value_or(Error(Status::unsupported, "the config's rules name a backend that did not start"));
    }

    deadline_ = Clock::now() + budget_;
    TimedPlacement mixed = listed;
    for (std::size_t position = 0; position + 1 < listed_.size(); ++position) {
      improve(mixed, listed_[position]);
    }
    Tuning tuning{listed, *single, *single};
    if (mixed.milliseconds < clear_gain * single->milliseconds) {
      play_off(tuning.single, mixed);
      tuning.chosen = mixed.milliseconds < clear_gain * tuning.single.milliseconds ? mixed : tuning.single;
    }
    tuning.candidate_count = times_.size();
    return tuning;
  }

 private:
  static void keep_faster(std::optional<TimedPlacement>& best, std::optional<TimedPlacement> other) {
    if (other && (!best || other->milliseconds < clear_gain * best->milliseconds)) {
      best = std::move(other);
    }
  }

  /// What is timed is what the file would say.
  Program load(const Config& config) const {
    Config written = Config::from_text(config_as_toml(config, "."));
    written.log_level = std::max(written.log_level, LogLevel::error);
    return load_program(model_, written);
  }

  /// The mean over the feeds.
  double time_round(Caller& caller) const {
    double total = 0;
    for (std::size_t feed = 0; feed < feeds_.size(); ++feed) {
      total += caller.call();
    }
    return total / static_cast<double>(feeds_.size());
  }

  /// One model is loaded at a time, since a device may not have room for two.
  double measure(const Config& config) {
    const Program program = load(config);
    Caller caller(program, feeds_);
    std::vector<double> rounds;
    double spent = 0;
    // The first round compiles and plans, so it may take its time on any backend but the last resort.
    const bool is_last_resort = config.backends.size() == 1 && config.backends.front() == listed_.back().entry;
    for (bool is_warm = false; rounds.size() < fewest_rounds || spent < timing_ms; is_warm = true) {
      const double patience = shortest_patience_ms + (abandoned_ratio * best_ * static_cast<double>(feeds_.size()));
      std::optional<Cancellation> limit;
      if (!std::isinf(best_) && (is_warm || is_last_resort)) {
        limit.emplace(std::chrono::milliseconds(std::lround(patience)));
      }
      const double time = time_round(caller);
      if (is_warm) {
        rounds.push_back(time);
        spent += time * static_cast<double>(feeds_.size());
      }
      // A device records its steps in the first of these, so that one proves nothing.
      if (rounds.size() > 1 && spent > timing_ms && std::ranges::min(rounds) > hopeless_ratio * best_) {
        break;
      }
    }
    const double median = percentile(rounds, 0.5);
    best_ = std::min(best_, median);
    return median;
  }

  TimedPlacement time(std::string title, Config config) {
    const auto [known, is_new] = times_.try_emplace(config_as_toml(config, "."), never);
    try {
      if (is_new) {
        known->second = measure(config);
        report("tune", fmt::format("{}: {:.4g} ms", title, known->second));
      }
    } catch (const Error& fault) {
      first_fault_ = first_fault_.value_or(fault);
      const std::string_view reason = fault.what();
      report("tune", fmt::format("{}: left out: {}", title, reason.substr(0, reason.find('\n'))));
    }
    return {std::move(title), std::move(config), known->second};
  }

  std::optional<TimedPlacement> time_fewer(const std::function<bool(const ListedBackend&)>& is_kept) {
    std::vector<std::string> names;
    for (const ListedBackend& backend : listed_) {
      if (is_kept(backend)) {
        names.push_back(backend.name);
      }
    }
    std::optional<Config> fewer = with_fewer_backends(config_, listed_, is_kept);
    return fewer ? std::optional(time(fmt::to_string(fmt::join(names, ", ")), std::move(*fewer))) : std::nullopt;
  }

  /// Hill climbing: takes work off one backend for as long as that pays.
  void improve(TimedPlacement& current, const ListedBackend& backend) {
    const std::optional<Config> without = with_fewer_backends(current.config, listed_, [&](const ListedBackend& other) {
      return &other != &backend && std::ranges::count(current.config.backends, other.entry) > 0;
    });
    // Nothing gains by going to the backend that is written to be plain.
    if (!without || is_time_up() || (backend.name == "cpu-onednn" && std::next(&backend)->name == "reference")) {
      return;
    }
    const TimedPlacement dropped = time(fmt::format("{}; without {}", current.title, backend.name), *without);
    if (!std::isinf(dropped.milliseconds) && !std::isinf(current.milliseconds)) {
      const Timeline elsewhere(load(*without), feeds_, profiled_calls);
      for (const auto find :
           {&MoveFinder::dropping_islands, &MoveFinder::dropping_losses, &MoveFinder::dropping_branches}) {
        while ((find != &MoveFinder::dropping_branches || !backend.is_on_host) && !is_time_up() &&
               try_moves(current, backend.name, elsewhere, find)) {
        }
      }
    }
    if (clear_gain * dropped.milliseconds < current.milliseconds) {
      current = dropped;
    }
  }

  /// Makes the best of some moves, and returns whether there was one that pays.
  bool try_moves(TimedPlacement& current, const std::string& backend, const Timeline& elsewhere,
                 std::vector<Move> (MoveFinder::*find)() const) {
    std::vector<TimedPlacement> candidates;
    {
      const Program program = load(current.config);
      for (const Move& move : (MoveFinder(backend, Timeline(program, feeds_, profiled_calls), elsewhere).*find)()) {
        candidates.push_back({fmt::format("{}; on {} {}", current.title, backend, move.title),
                              with_move(current.config, program, backend, move)});
      }
    }
    const double before = current.milliseconds;
    for (TimedPlacement& candidate : candidates) {
      if (is_time_up()) {
        break;
      }
      candidate = time(std::move(candidate.title), std::move(candidate.config));
      if (candidate.milliseconds < std::min(clear_gain * before, current.milliseconds)) {
        current = std::move(candidate);
      }
    }
    return current.milliseconds < before;
  }

  /// The least of many noisy times is too good, so the two finalists are timed afresh, in turns.
  void play_off(TimedPlacement& single, TimedPlacement& mixed) {
    std::map<TimedPlacement*, std::vector<double>> times;
    for (int round = 0; round < final_rounds; ++round) {
      for (TimedPlacement* finalist : {&single, &mixed}) {
        best_ = never;
        times[finalist].push_back(measure(finalist->config));
      }
    }
    single.milliseconds = percentile(times[&single], 0.5);
    mixed.milliseconds = percentile(times[&mixed], 0.5);
  }

  bool is_time_up() const { return Clock::now() >= deadline_; }

  const std::filesystem::path& model_;
  const Config& config_;
  const std::vector<Feed>& feeds_;
  const std::vector<ListedBackend> listed_;
  Clock::duration budget_;
  Clock::time_point deadline_;
  /// By the text of a config.
  std::map<std::string, double> times_;
  double best_ = never;
  std::optional<Error> first_fault_;
};

}  // namespace

Tuning tune(const std::filesystem::path& model, const Config& config, const std::vector<Feed>& feeds,
            Clock::duration budget) {
  return PlacementSearch(model, config, feeds, budget).run();
}

}  // namespace tenon::cli
