// Lends the host's thread pool to oneDNN.
#include "onednn/primitive.hpp"

#include <algorithm>
#include <array>
#include <oneapi/dnnl/dnnl_threadpool_iface.hpp>

namespace tenon::cpu::onednn {
namespace {

class HostPool final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  explicit HostPool(kit::Host host) : host_(host) {}

  void serve(kit::Host host, int threads) {
    host_ = host;
    threads_ = threads;
  }

  int get_num_threads() const override { return threads_; }
  bool get_in_parallel() const override { return in_parallel; }
  std::uint64_t get_flags() const override { return 0; }
  void wait() override {}

  void parallel_for(int count, const std::function<void(int, int)>& task) override {
    host_.parallel_for(count, [&](std::int64_t index, int /*worker*/) {
      const InParallel within;
      task(static_cast<int>(index), count);
    });
  }

 private:
  struct InParallel {
    bool was_nested = std::exchange(in_parallel, true);
    ~InParallel() { in_parallel = was_nested; }
  };

  static inline thread_local bool in_parallel = false;
  kit::Host host_;
  int threads_ = 1;
};

/// The arguments of one run, wrapped for oneDNN.
class BoundArguments {
 public:
  void add(int role, const_dnnl_memory_desc_t form, const void* data) {
    auto& owner = owners_.at(count_);
    dnnl_memory_t memory = nullptr;
    check(api().create_memory(&memory, form, engine(), const_cast<void*>(data)), "wrap an operand");
    owner.reset(memory);
    list_[count_++] = {role, memory};
  }

  int count() const { return count_; }
  const dnnl_exec_arg_t* list() const { return list_.data(); }

 private:
  static constexpr std::size_t capacity = 12;

  std::array<std::unique_ptr<dnnl_memory, Destroyer<&Api::destroy_memory>>, capacity> owners_;
  std::array<dnnl_exec_arg_t, capacity> list_{};
  int count_ = 0;
};

}  // namespace

Primitive::Primitive(PrimitiveDesc description, Parameters parameters)
    : description_(std::move(description)), parameters_(std::move(parameters)) {
  if (!description_) {
    kit::unsupported("oneDNN has no implementation for these types and sizes");
  }
  const LockingCall creating;
  api().set_max_concurrency(description_.threads());
  dnnl_primitive_t made = nullptr;
  check(api().create_primitive(&made, description_.raw()), "make a primitive");
  handle_.reset(made, Destroyer<&Api::destroy_primitive>());
  scratch_bytes_ = api().memory_bytes(description_.raw_operand(DNNL_ARG_SCRATCHPAD));
}

const_dnnl_memory_desc_t Primitive::form_of(int role) const {
  const auto found = std::ranges::find(parameters_, role, &Parameters::value_type::first);
  return found != parameters_.end() ? found->second.raw() : description_.raw_operand(role);
}

void Primitive::run(kit::Host host, std::initializer_list<Argument> arguments, void* scratch) const {
  BoundArguments bound;
  for (const auto [role, data] : arguments) {
    if (data != nullptr) {
      bound.add(role, form_of(role), data);
    }
  }
  if (scratch_bytes_ > 0) {
    bound.add(DNNL_ARG_SCRATCHPAD, form_of(DNNL_ARG_SCRATCHPAD), scratch);
  }

  // oneDNN holds on to the thread's pool if a primitive throws, and uses it for the next one.
  thread_local HostPool pool(host);
  pool.serve(host, description_.threads());
  api().set_max_concurrency(description_.threads());
  dnnl_stream_t made = nullptr;
  check(api().create_stream(&made, engine(), static_cast<dnnl::threadpool_interop::threadpool_iface*>(&pool)),
        "make a stream");
  const std::unique_ptr<dnnl_stream, Destroyer<&Api::destroy_stream>> stream(made);
  check(api().execute(handle_.get(), stream.get(), bound.count(), bound.list()), "run a primitive");
}

}  // namespace tenon::cpu::onednn
