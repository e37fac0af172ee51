// What tasks read and write, and the order in which they may: readers overlap, and a writer excludes.
#pragma once

#include <fmt/format.h>

#include <atomic>
#include <cstdint>

#include "core/engine/failure.hpp"

namespace tenon {

class Task;
class Variable;

enum class Access : std::uint8_t {
  read,
  write,   ///< Replaces the contents, and with them any failure.
  update,  ///< Reads and writes.
};

struct Use {
  Variable* variable;
  Access access;
  bool is_granted;
  Task* task;
  Use* next;
};

/// A task's uses, one for each variable. They do not move once the task is queued.
class Uses {
 public:
  /// Two uses of one variable become the one that covers both.
  void add(Variable& variable, Access access) {
    for (Use& use : uses_) {
      if (use.variable == &variable) {
        use.access = use.access == access ? access : Access::update;
        return;
      }
    }
    uses_.push_back(Use{&variable, access, false, nullptr, nullptr});
  }

  Use* begin() { return uses_.begin(); }
  Use* end() { return uses_.end(); }

 private:
  fmt::basic_memory_buffer<Use, 6> uses_;
};

/// Stands for one piece of memory in the engine's ordering, as a `Var` does in MXNet's dependency engine. It belongs to
/// one engine, whose lock guards it, and must outlive the tasks that use it.
class Variable {
 public:
  Variable() = default;
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;

  /// For one whose first contents come from no task. Call it before any task uses the variable.
  void set_has_contents() { has_contents_ = true; }
  /// How many writes have been queued for it. Readers that are queued under one version see the same contents.
  std::uint64_t version() const { return version_.load(std::memory_order_relaxed); }

 private:
  friend class Engine;

  /// Whether a call that reads it fails. With no earlier contents to go back to, a failure lasts until an overwrite.
  bool stops(CallStamp call) const { return failure_ && (!has_contents_ || is_stopped_by_failure(call)); }
  bool is_stopped_by_failure(CallStamp call) const;
  bool admits(Access access) const { return !is_being_written_ && (access == Access::read || readers_ == 0); }
  bool is_free_for(Access access) const { return first_waiting_ == nullptr && admits(access); }
  void grant(Use& use) {
    use.is_granted = true;
    readers_ += use.access == Access::read ? 1 : 0;
    is_being_written_ = use.access != Access::read;
  }
  void give_back(const Use& use) {
    readers_ -= use.access == Access::read ? 1 : 0;
    is_being_written_ = false;
  }

  void note_queued(const Use& use) {
    if (use.access != Access::read) {
      version_.store(version() + 1, std::memory_order_relaxed);
    }
  }
  void line_up(Use& use);
  void leave_line(const Use& use);
  /// Grants the first use in line if it may go now, and returns it; else null.
  Use* grant_next();

  std::atomic<std::uint64_t> version_ = 0;
  Use* first_waiting_ = nullptr;
  Use* last_waiting_ = nullptr;
  std::uint32_t readers_ = 0;
  bool is_being_written_ = false;
  bool has_contents_ = false;
  /// These three are about the last write.
  bool made_failure_ = false;
  FailurePtr failure_;
  CallStamp failed_call_;
};

}  // namespace tenon
