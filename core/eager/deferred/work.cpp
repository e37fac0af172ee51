#include "core/eager/deferred/work.hpp"

#include <ranges>

#include "core/eager/array_state.hpp"
#include "core/eager/sparse/plain_calls.hpp"
#include "core/observe/watch.hpp"

namespace tenon {
namespace {

std::string thread_scope() { return thread_watch() ? thread_watch()->scope : std::string(); }

/// Puts a whole path of scopes in the place of this thread's.
class ScopePath {
 public:
  explicit ScopePath(const std::string& path) { enter(path); }
  ScopePath(const ScopePath&) = delete;
  ScopePath& operator=(const ScopePath&) = delete;
  ~ScopePath() { enter(previous_); }

 private:
  static void enter(const std::string& path) {
    if (path != thread_scope()) {
      edit_thread_watch([&](Watch& watch) { watch.scope = path; });
    }
  }

  std::string previous_ = thread_scope();
};

}  // namespace

DeferredWork::DeferredWork(std::vector<DeferredSource> inputs, Compute compute)
    : inputs_(std::move(inputs)), compute_(std::move(compute)), scope_(thread_scope()) {}

std::shared_ptr<DeferredWork> DeferredWork::write(DeferredSource previous, DeferredSource next) {
  auto work = std::make_shared<DeferredWork>(std::vector{std::move(previous), std::move(next)}, [](Inputs given) {
    return std::vector{snapshot_over(given[0], given[1])};
  });
  work->is_write_ = true;
  return work;
}

DeferredWork::~DeferredWork() {
  // The outermost destructor frees the whole chain, one link at a time.
  thread_local std::vector<std::shared_ptr<DeferredWork>>* outermost = nullptr;
  std::vector<std::shared_ptr<DeferredWork>> links;
  for (DeferredSource& input : inputs_) {
    (outermost != nullptr ? *outermost : links).push_back(std::move(input.work));
  }
  if (outermost != nullptr) {
    return;
  }
  outermost = &links;
  while (!links.empty()) {
    const std::shared_ptr<DeferredWork> link = std::move(links.back());
    links.pop_back();
  }
  outermost = nullptr;
}

Array DeferredWork::result(const std::shared_ptr<DeferredWork>& goal, std::size_t position) {
  const PlainCalls plain;
  for (std::vector pending{goal}; !pending.empty();) {
    const std::shared_ptr<DeferredWork> work = pending.back();
    if (work->is_queued()) {
      pending.pop_back();
    } else {
      work->try_to_queue(pending);
    }
  }
  return goal->results_[position];
}

DeferredSource DeferredWork::before_pending_writes(DeferredSource source) {
  while (source.work && source.work->is_write_) {
    const std::shared_ptr<DeferredWork> work = source.work;
    const std::scoped_lock lock(work->mutex_);
    if (work->is_queued_) {
      break;
    }
    source = work->inputs_.front();
  }
  return source;
}

void DeferredWork::try_to_queue(std::vector<std::shared_ptr<DeferredWork>>& missing) {
  const std::scoped_lock lock(mutex_);
  const std::size_t known = missing.size();
  for (const DeferredSource& input : std::views::reverse(inputs_)) {
    if (input.work && !input.work->is_queued()) {
      missing.push_back(input.work);
    }
  }
  if (is_queued_ || missing.size() > known) {
    return;
  }
  std::vector<Array> arrays;
  arrays.reserve(inputs_.size());
  for (const DeferredSource& input : inputs_) {
    arrays.push_back(input.work ? input.work->results_[input.result] : input.copy);
  }
  const ScopePath scope(scope_);
  const CallStampScope stamp(stamp_);
  std::vector<Array> results = compute_(arrays);
  std::vector<DeferredSource> spent_inputs;
  Compute spent_compute;
  const BriefLock brief(this);
  results_.swap(results);
  inputs_.swap(spent_inputs);
  compute_.swap(spent_compute);
  is_queued_ = true;
}

}  // namespace tenon
