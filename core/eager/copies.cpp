#include "core/eager/copies.hpp"

#include <algorithm>

#include "core/eager/session.hpp"
#include "core/execute/transfers.hpp"

namespace tenon {
namespace {

bool are_siblings(Place first, Place second) {
  return first != nullptr && second != nullptr && first->name == second->name;
}

class CopyTask final : public EagerTask {
 public:
  CopyTask(Session& session, CellPtr source, CellPtr target, std::shared_ptr<const Watch> watch = thread_watch())
      : EagerTask(std::move(watch)), session_(session), source_(std::move(source)), target_(std::move(target)) {
    use(source_, Access::read);
    use(target_, Access::write);
  }

 private:
  void perform() override {
    if (target_->place == nullptr && source_->place != nullptr) {
      const Value value = downloaded(session_, source_);
      session_.host().run({}, [&](Workspace& workspace) { target_->store(value, workspace); });
      return;
    }
    const LaneTask task{.reads = {&source_, 1}, .writes = {&target_, 1}, .waits = is_synchronous()};
    if (source_->place == target_->place) {
      session_.lane(target_->place).run(task, [&](Workspace& workspace) { share(workspace); });
      return;
    }
    DeviceLane& lane = session_.device(*target_->place);
    if (source_->place == nullptr) {
      lane.run(task, [&](Workspace& workspace) {
        const Tensor source = steady_source(workspace);
        if (!target_->storage) {
          target_->checkpoint = source;
        }
        target_->store(uploaded(source, lane, workspace), workspace);
      });
    } else {
      lane.run_with(session_.device(*source_->place), task,
                    [&](Workspace& here, Workspace& there) { cross(here, there); });
    }
  }

  Tensor steady_source(Workspace& workspace) const {
    const Tensor tensor = source_->value().tensor();
    return source_->is_shared ? duplicated(tensor, workspace) : tensor;
  }

  void share(Workspace& workspace) const {
    if (!source_->type->is_tensor() || target_->is_shared) {
      // Two of the app's arrays may overlap, which a device's copy does not allow.
      target_->store(target_->place != nullptr ? steady_source(workspace) : source_->value(), workspace);
      return;
    }
    // A layout is one of a certain shape.
    const bool is_reshaped = target_->is_sized && target_->shape() != source_->shape();
    const Tensor tensor = steady_source(workspace);
    if (target_->place != nullptr && !target_->storage && !is_reshaped) {
      target_->checkpoint = source_->is_confirmed() || source_->is_shared ? tensor : source_->checkpoint;
    }
    target_->store(is_reshaped ? densified(tensor, workspace) : tensor, workspace);
  }

  void cross(Workspace& here, Workspace& there) const {
    const Tensor source = densified(source_->value().tensor(), there);
    const Tensor copy =
        TensorAccess::over(source.dtype(), source.shape(), here.allocate(target_->place, source.byte_size()));
    Stream& reading = here.stream(*target_->place);
    Stream& writing = there.stream(*source_->place);
    reading.follow(writing);
    reading.copy(abi_view(source), abi_view(copy), source.byte_size());
    writing.follow(reading);  // Or it might overwrite the source first.
    target_->store(copy, here);
  }

  Session& session_;
  CellPtr source_;
  CellPtr target_;
};

}  // namespace

void require_placeable(const ArrayType& type, Place place) {
  if (place != nullptr && (!type.is_tensor() || type.dtype == DType::string)) {
    unsupported("{} live in host memory, not on {}", type.is_tensor() ? "strings" : "sequences and optionals",
                name_of(place));
  }
}

void queue_copy(Session& session, const CellPtr& source, const CellPtr& target) {
  const Place from = source->place;
  const Place to = target->place;
  require_placeable(*target->type, to);
  if (from != nullptr && to != nullptr && !are_siblings(from, to)) {
    // Two backends' devices meet only in host memory.
    const auto between = std::make_shared<Cell>(source->type, nullptr);
    queue_copy(session, source, between);
    queue_copy(session, between, target);
    return;
  }
  const bool is_download = from != nullptr && to == nullptr;
  // A copy between devices waits for all that its source's stream holds, so it should get there before later calls do.
  const bool is_light = from == to || (from == nullptr ? source->type->bytes() <= most_light_bytes
                                                       : !is_download && session.lane(from).is_free());
  session.submit(std::make_unique<CopyTask>(session, source, target), is_download ? from : to, is_light);
}

void queue_last_good_copy(Session& session, const CellPtr& source, const CellPtr& target) {
  const CallStampScope unstoppable(CallStamp{});
  session.submit(std::make_unique<CopyTask>(session, source, target, nullptr), target->place, true);
}

void await_device(Session& session, const CellPtr& cell) {
  if (!DeviceLane::await(*cell)) {
    session.lane(cell->place).run({.reads = {&cell, 1}}, [](Workspace& /*unused*/) {});
  }
}

Value downloaded(Session& session, const CellPtr& cell) {
  Value copy;
  const auto read = [&] {
    session.lane(cell->place).run({.reads = {&cell, 1}}, [&](Workspace& workspace) {
      copy = dense_host_copy(cell->value(), workspace);
    });
  };
  // The read waits for the device. If that tells of a fault, a second read gives the cell's own failure, or its last
  // good elements, which a fault in other work has not touched.
  bool is_good = false;
  try {
    read();
    is_good = DeviceLane::await(*cell);
  } catch (const Failure&) {
    DeviceLane::await(*cell);
  }
  if (!is_good) {
    read();
  }
  if (copy.is_sequence()) {
    std::vector<Tensor> elements;
    std::ranges::transform(copy.sequence(), std::back_inserter(elements), &Tensor::clone);
    return elements;
  }
  return copy;
}

Tensor uploaded(const Tensor& tensor, DeviceLane& lane, Workspace& workspace) {
  const Tensor source = densified(tensor, workspace);
  Tensor copy =
      TensorAccess::over(source.dtype(), source.shape(), workspace.allocate(lane.device(), source.byte_size()));
  lane.stream()->copy(abi_view(source), abi_view(copy), source.byte_size());
  lane.keep_source(TensorAccess::storage(source));
  return copy;
}

}  // namespace tenon
