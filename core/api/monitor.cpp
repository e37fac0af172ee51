#include "tenon/monitor.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "core/observe/watch.hpp"
#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

using Totals = std::map<std::tuple<std::string, std::string, std::string, std::string>, ProfileEntry>;

void add_to(Totals& totals, const ProfileEntry& part) {
  const auto [entry, is_new] = totals.try_emplace({part.scope, part.node, part.op, part.backend}, part);
  if (!is_new) {
    entry->second.runs += part.runs;
    entry->second.seconds += part.seconds;
    entry->second.bytes += part.bytes;
  }
}

std::vector<ProfileEntry> slowest_first(const Totals& totals) {
  std::vector<ProfileEntry> entries;
  entries.reserve(totals.size());
  for (const auto& [key, entry] : totals) {
    entries.push_back(entry);
  }
  std::ranges::stable_sort(entries, std::greater(), &ProfileEntry::seconds);
  return entries;
}

}  // namespace

Monitor::Monitor(std::function<void(const NodeEvent&)> callback) {
  if (!callback) {
    invalid("a monitor needs a callback");
  }
  const auto show_nodes = [show = std::move(callback)](const StepEvent& event) {
    if (!event.is_transfer) {
      show(event);
    }
  };
  observer_ = observe({.on_step = show_nodes, .values = ObservedValues::all});
}

Monitor::~Monitor() = default;

struct Profile::State {
  void add(const StepEvent& event) {
    const double seconds = event.has_subgraphs() ? 0 : std::chrono::duration<double>(event.end - event.start).count();
    add_to(totals, {event.scope, event.nodes.empty() ? "" : event.nodes.front(), event.op, event.backend, 1, seconds,
                    event.bytes});
  }

  Totals totals;
  std::shared_ptr<Observer> observer = observe({.on_step = [this](const StepEvent& event) { add(event); }});
};

Profile::Profile() : state_(std::make_unique<State>()) {}

Profile::~Profile() = default;

std::vector<ProfileEntry> Profile::by_node() const {
  const std::unique_lock lock = state_->observer->caught_up();
  return slowest_first(state_->totals);
}

std::vector<ProfileEntry> Profile::by_scope() const {
  Totals totals;
  for (const ProfileEntry& entry : by_node()) {
    for (std::size_t length = 0; length <= entry.scope.size(); ++length) {
      if (length == 0 || length == entry.scope.size() || entry.scope[length] == '/') {
        add_to(totals, {entry.scope.substr(0, length), "", "", "", entry.runs, entry.seconds, entry.bytes});
      }
    }
  }
  return slowest_first(totals);
}

Scope::Scope(const std::string& name) : outer_length_(thread_watch() ? thread_watch()->scope.size() : 0) {
  edit_thread_watch([&](Watch& watch) { watch.scope += (watch.scope.empty() || name.empty() ? "" : "/") + name; });
}

Scope::~Scope() {
  edit_thread_watch([&](Watch& watch) { watch.scope.resize(std::min(watch.scope.size(), outer_length_)); });
}

}  // namespace tenon
