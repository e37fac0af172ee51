// Holds a runtime to `Limits::memory_bytes`.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>

namespace tenon {

/// Thread-safe.
class MemoryBudget {
 public:
  /// Bytes that count against a budget for as long as this lives, which may be longer than the budget does.
  class Charge {
   public:
    Charge() = default;
    Charge(Charge&& other) noexcept : held_(std::move(other.held_)), bytes_(other.bytes_) {}
    Charge& operator=(Charge&& other) noexcept {
      std::swap(held_, other.held_);
      std::swap(bytes_, other.bytes_);
      return *this;
    }
    ~Charge() {
      if (held_) {
        held_->fetch_sub(bytes_, std::memory_order_relaxed);
      }
    }

   private:
    friend MemoryBudget;
    Charge(std::shared_ptr<std::atomic<std::size_t>> held, std::size_t bytes) : held_(std::move(held)), bytes_(bytes) {}

    std::shared_ptr<std::atomic<std::size_t>> held_;
    std::size_t bytes_ = 0;
  };

  explicit MemoryBudget(std::size_t limit) : limit_(limit) {}

  /// Comes before the allocation. Past the limit it throws an Error that says "out of memory" and names the key.
  [[nodiscard]] Charge charge(std::size_t bytes) const;

  std::size_t held() const { return held_->load(std::memory_order_relaxed); }
  /// Whether a charge would pass just now: for a pool, which gives up its idle buffers and its headroom if not.
  bool has_room_for(std::size_t bytes) const { return bytes <= limit_ - held(); }

 private:
  std::size_t limit_;
  std::shared_ptr<std::atomic<std::size_t>> held_ = std::make_shared<std::atomic<std::size_t>>(0);
};

}  // namespace tenon
