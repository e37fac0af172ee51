#include "core/engine/variable.hpp"

namespace tenon {

bool Variable::is_stopped_by_failure(CallStamp call) const {
  // No other array need carry a fault that began in this write, so throwing another fault does not excuse it.
  const bool is_untold = made_failure_ && call.thread != 0 && !failure_->was_reported_before(call);
  return is_untold || failed_call_.stops(call, *failure_);
}

void Variable::line_up(Use& use) {
  use.next = nullptr;
  Use*& link = last_waiting_ != nullptr ? last_waiting_->next : first_waiting_;
  link = &use;
  last_waiting_ = &use;
}

void Variable::leave_line(const Use& use) {
  Use* before = nullptr;
  for (Use* waiting = first_waiting_; waiting != &use; waiting = waiting->next) {
    before = waiting;
  }
  Use*& link = before != nullptr ? before->next : first_waiting_;
  link = use.next;
  last_waiting_ = last_waiting_ == &use ? before : last_waiting_;
}

Use* Variable::grant_next() {
  Use* use = first_waiting_;
  if (use == nullptr || !admits(use->access)) {
    return nullptr;
  }
  leave_line(*use);
  grant(*use);
  return use;
}

}  // namespace tenon
