// The inline cache of the fast path. It finds small calls and views on the host, such as `a + b`, with no lock. A call
// is known by its input types and a key: its operator's name, and then any attributes and index operands.
#pragma once

#include <array>
#include <atomic>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/eager/cell.hpp"

namespace tenon {

struct Dispatch;

/// Thread-safe. It only grows, so a reader needs no count. Once it is full, new calls go through the dispatch cache.
class Shortcuts {
 public:
  struct Entry {
    std::string key;
    std::vector<ArrayTypePtr> inputs;
    /// Null if the call has turned out not to be direct.
    std::shared_ptr<const Dispatch> dispatch;
    /// Bit i: the operator's rule reads input i. Such a call has a second entry, with those elements in its key.
    std::uint32_t read_by_rule = 0;
  };
  using Slot = std::atomic<const Entry*>;

  Shortcuts() = default;
  Shortcuts(const Shortcuts&) = delete;
  Shortcuts& operator=(const Shortcuts&) = delete;
  ~Shortcuts() {
    for (const Slot& slot : slots_) {
      delete slot.load();
    }
  }

  /// The call's entry, or else an empty slot for it, or neither. The cells' types all have shapes.
  std::pair<const Entry*, Slot*> find(std::string_view key, std::span<Cell* const> inputs) {
    const std::uint64_t hash = hash_of(key, inputs);
    for (std::size_t probe = 0; probe < most_probes; ++probe) {
      Slot& slot = slots_[((hash >> 32U) + probe) % slots_.size()];
      const Entry* entry = slot.load(std::memory_order_acquire);
      if (entry == nullptr || matches(*entry, key, inputs)) {
        return {entry, &slot};
      }
    }
    return {};
  }

  /// Does nothing if another thread has taken the slot.
  static void fill(Slot& slot, std::unique_ptr<const Entry> entry) {
    if (const Entry* empty = nullptr; slot.compare_exchange_strong(empty, entry.get())) {
      std::ignore = entry.release();
    }
  }

 private:
  static constexpr std::size_t most_probes = 4;

  static std::uint64_t hash_of(std::string_view key, std::span<Cell* const> inputs) {
    std::uint64_t hash = 0;
    const auto absorb = [&](std::uint64_t part) { hash = (hash + part + 1) * 0x9E3779B97F4A7C15ULL; };
    for (; key.size() >= sizeof hash; key.remove_prefix(sizeof hash)) {
      std::uint64_t word = 0;
      std::memcpy(&word, key.data(), sizeof word);
      absorb(word ^ (word >> 32U));
    }
    for (const char letter : key) {
      absorb(static_cast<unsigned char>(letter));
    }
    for (const Cell* input : inputs) {
      absorb(static_cast<std::uint64_t>(input->type->dtype));
      for (const std::int64_t size : *input->type->shape) {
        absorb(static_cast<std::uint64_t>(size));
      }
    }
    return hash;
  }

  static bool matches(const Entry& entry, std::string_view key, std::span<Cell* const> inputs) {
    if (entry.inputs.size() != inputs.size() || entry.key != key) {
      return false;
    }
    for (std::size_t position = 0; position < inputs.size(); ++position) {
      if (!entry.inputs[position]->is_same_tensor(*inputs[position]->type)) {
        return false;
      }
    }
    return true;
  }

  std::array<Slot, 4096> slots_{};
};

}  // namespace tenon
