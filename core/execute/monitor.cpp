#include "tenon/monitor.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "core/execute/watch.hpp"
#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

class CallbackObserver final : public Observer {
 public:
  explicit CallbackObserver(std::function<void(const NodeEvent&)> given) : Observer(true), callback(std::move(given)) {}

  std::function<void(const NodeEvent&)> callback;

 private:
  void see(const StepRecord& record) override {
    if (record.is_node) {
      callback(record.event);
    }
  }
};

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

class TotalsObserver final : public Observer {
 public:
  TotalsObserver() : Observer(false) {}

  Totals totals;

 private:
  void see(const StepRecord& record) override {
    const NodeEvent& event = record.event;
    add_to(totals, {event.scope, event.nodes.empty() ? "" : event.nodes.front(), event.op, event.backend, 1,
                    record.time.count(), record.bytes});
  }
};

void start_watching(const std::shared_ptr<Observer>& observer) {
  edit_thread_watch([&](Watch& watch) { watch.observers.push_back(observer); });
}

void stop_watching(const std::shared_ptr<Observer>& observer) {
  edit_thread_watch([&](Watch& watch) { std::erase(watch.observers, observer); });
  observer->close();
}

}  // namespace

Monitor::Monitor(std::function<void(const NodeEvent&)> callback) {
  if (!callback) {
    invalid("a monitor needs a callback");
  }
  observer_ = std::make_shared<CallbackObserver>(std::move(callback));
  start_watching(observer_);
}

Monitor::~Monitor() {
  stop_watching(observer_);
  static_cast<CallbackObserver&>(*observer_).callback = nullptr;  // What it holds must not die on a worker.
}

Profile::Profile() : observer_(std::make_shared<TotalsObserver>()) { start_watching(observer_); }

Profile::~Profile() { stop_watching(observer_); }

std::vector<ProfileEntry> Profile::by_node() const {
  const std::unique_lock lock = observer_->caught_up();
  return slowest_first(static_cast<const TotalsObserver&>(*observer_).totals);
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
