#include "core/autodiff/tape.hpp"

#include <utility>

#include "core/eager/deferred/deferred.hpp"
#include "core/os/fork_locks.hpp"

namespace tenon {
namespace {

struct Track final : Tracking {
  Track(Origin from, std::shared_ptr<VariableState> owned) : origin(std::move(from)), variable(std::move(owned)) {}
  /// A write that is recorded gives a result a new origin, and the tape has its own snapshots of the old elements.
  bool is_on_tape() const override {
    return (variable || thread_modes().recorder == nullptr) && origin.vertex->is_on_tape();
  }

  Origin origin;
  std::shared_ptr<VariableState> variable;
};

const Track* track_of(const Array& array) {
  return array ? static_cast<const Track*>(ArrayAccess::state(array).tracking.get()) : nullptr;
}

std::uint64_t next_order() {
  static std::atomic<std::uint64_t> count = 0;
  return count++;
}

}  // namespace

TapeEntry::TapeEntry(std::span<const Array> inputs) {
  origins_.reserve(inputs.size());
  for (const Array& input : inputs) {
    if (const Origin& origin = origins_.emplace_back(origin_of(input)); origin.vertex) {
      ++origin.vertex->readers_;
    }
  }
}

TapeEntry::~TapeEntry() {
  for (const Origin& origin : origins_) {
    if (origin.vertex) {
      --origin.vertex->readers_;
    }
  }
}

Vertex::Vertex(const std::shared_ptr<VariableState>& variable) : order_(next_order()), variable_(variable) {}

Vertex::Vertex(std::string maker, std::size_t output_count, std::shared_ptr<const TapeEntry> entry)
    : order_(next_order()), maker_(std::move(maker)), output_count_(output_count), entry_(std::move(entry)) {}

/// A loop, where destructors that call each other would overflow the stack on a long tape.
Vertex::~Vertex() {
  std::vector<std::shared_ptr<Vertex>> pending;
  const auto empty = [&pending](Vertex& vertex) {
    if (const std::shared_ptr<const TapeEntry> last = vertex.entry()) {
      for (const Origin& origin : last->origins()) {
        pending.push_back(origin.vertex);
      }
      vertex.free();
    }
  };
  empty(*this);
  while (!pending.empty()) {
    const std::shared_ptr<Vertex> vertex = std::move(pending.back());
    pending.pop_back();
    if (vertex.use_count() == 1) {
      empty(*vertex);
    }
  }
}

std::shared_ptr<const TapeEntry> Vertex::entry() const {
  const BriefLock lock(this);
  return entry_;
}

void Vertex::free() {
  std::shared_ptr<const TapeEntry> dying;
  const BriefLock lock(this);
  dying.swap(entry_);
}

Origin origin_of(const Array& array) {
  const Track* found = track_of(array);
  return found != nullptr ? found->origin : Origin();
}

std::shared_ptr<VariableState> variable_of(const Array& array) {
  const Track* found = track_of(array);
  return found != nullptr ? found->variable : nullptr;
}

void track(const Array& array, Origin origin, std::shared_ptr<VariableState> variable) {
  ArrayAccess::state(array).tracking =
      origin.vertex ? std::make_shared<Track>(std::move(origin), std::move(variable)) : nullptr;
}

Array tracked_snapshot(const Array& array, Origin origin) {
  Array copy = snapshot(array);
  track(copy, std::move(origin));
  return copy;
}

Array kept_snapshot(const Array& array) {
  // A trace would take the snapshot of a weight for another weight.
  return !array ? Array() : is_tracing() ? defer_copy(array, array.device()) : snapshot(array);
}

}  // namespace tenon
