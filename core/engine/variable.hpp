// What tasks read and write, and the order in which they may: readers overlap, and a writer excludes.
#pragma once

#include <fmt/format.h>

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

/// It belongs to one engine, whose lock guards it, and must outlive the tasks that use it.
class Variable {
 public:
  Variable() = default;
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;

 private:
  friend class Engine;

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

  void line_up(Use& use);
  void leave_line(const Use& use);
  /// Grants the first use in line if it may go now, and returns it; else null.
  Use* grant_next();

  Use* first_waiting_ = nullptr;
  Use* last_waiting_ = nullptr;
  std::uint32_t readers_ = 0;
  bool is_being_written_ = false;
  FailurePtr failure_;
};

}  // namespace tenon
