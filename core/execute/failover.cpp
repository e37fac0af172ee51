#include "core/execute/failover.hpp"

#include <algorithm>

#include "core/execute/model.hpp"

namespace tenon {
namespace {

constexpr Clock::duration shortest_rest = std::chrono::seconds(1);
constexpr Clock::duration longest_rest = std::chrono::minutes(1);

}  // namespace

void Backoff::note_failure() {
  if (is_resting()) {
    return;  // Another thread's call has met the same failure.
  }
  const Clock::time_point now = Clock::now();
  const Clock::duration last = now - end_.load() < longest_rest ? length_.load() : Clock::duration();
  length_ = std::clamp(2 * last, shortest_rest, longest_rest);
  end_ = now + length_.load();
}

void log_fallback(const Backend& backend, const Error& fault, const Host& host) {
  host.write_log(
      backend.has_fallen_back->exchange(true) ? LogLevel::info : LogLevel::warning,
      fmt::format("the next backends take over from the optional backend \"{}\": {}", backend.name, fault.what()));
}

Failover::Failover(const Model& model, const Schedule& main) : model_(model) {
  for (const Backend* backend : main.graph_context().policy.backends()) {
    if (backend->is_optional && !backend->is_on_host()) {
      devices_.emplace_back().backend = backend;
    }
  }
  // A call cannot be made again if it has written to an input or called the app's stateful operator, and an operator's
  // state means nothing to another backend's kernel.
  for_each_schedule(main, [&](const Schedule& schedule, bool /*is_repeated*/) {
    for (std::size_t position = 0; position < schedule.operation_count(); ++position) {
      const Operation& operation = schedule.operation(position);
      if (!operation.node().fused && operation.node().definition->has_effects()) {
        const Backend* owner = schedule.has_mutation() ? nullptr : operation.choice().backend;
        devices_.remove_if([&](const Device& device) { return owner == nullptr || device.backend == owner; });
        has_state_ = true;
      }
    }
  });
}

const Model* Failover::stand_in_for(Device& device) const {
  const auto compile_without = [&]() -> std::shared_ptr<const Model> {
    try {
      return model_.placed_by(model_.platform()->policy_without(model_.policy(), *device.backend));
    } catch (const Error& fault) {
      if (fault.status() != Status::unsupported) {
        throw;
      }
      return nullptr;
    }
  };
  return device.stand_in.obtain(true, compile_without).get();
}

const Model& Failover::serving() const {
  for (Device& device : devices_) {
    if (device.backoff.is_resting()) {
      return stand_in_for(device)->failover().serving();
    }
  }
  return model_;
}

bool Failover::step_in(const Backend* device, const Error& fault) const {
  const auto known = std::ranges::find(devices_, device, &Device::backend);
  if (known == devices_.end() || fault.status() == Status::invalid || stand_in_for(*known) == nullptr) {
    return false;
  }
  known->backoff.note_failure();
  log_fallback(*device, fault, model_.platform()->host);
  return true;
}

}  // namespace tenon
