// Lends the host's thread pool to oneDNN.
#include "onednn/primitive.hpp"

#include <oneapi/dnnl/dnnl_threadpool.hpp>
#include <unordered_map>
#include <utility>

namespace tenon::cpu {
namespace {

class HostPool final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  explicit HostPool(kit::Host host) : host_(host) {}

  void serve(kit::Host host) { host_ = host; }

  int get_num_threads() const override { return host_.thread_count(); }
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
};

const dnnl::engine& shared_engine() {
  // Never freed: a runtime with static lifetime may still hold primitives at exit.
  static const auto* const engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

dnnl::primitive build(const dnnl::primitive_desc_base& description) {
  if (!description) {
    kit::unsupported("oneDNN has no implementation for these types and sizes");
  }
  return {description.get()};
}

}  // namespace

const dnnl::engine& onednn_engine(kit::Host host) {
  dnnl_threadpool_interop_set_max_concurrency(host.thread_count());
  return shared_engine();
}

dnnl::primitive_attr reentrant_attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

Primitive::Primitive(const dnnl::primitive_desc_base& description)
    : primitive_(build(description)), scratch_bytes_(description.scratchpad_desc().get_size()) {}

void Primitive::run(kit::Host host, std::initializer_list<Argument> arguments, void* scratch) const {
  const dnnl::engine& engine = onednn_engine(host);
  std::unordered_map<int, dnnl::memory> memories;
  const auto bind = [&](int role, const void* data) {
    if (data == nullptr) {
      return;
    }
    dnnl::memory& owner = memories[role];
    dnnl_memory_t memory = nullptr;
    const auto* form = dnnl_primitive_desc_query_md(primitive_.get_primitive_desc(), dnnl_query_exec_arg_md, role);
    dnnl::error::wrap_c_api(dnnl_memory_create(&memory, form, engine.get(), const_cast<void*>(data)),
                            "oneDNN could not wrap an operand");
    owner.reset(memory);
  };
  for (const Argument& argument : arguments) {
    bind(argument.role, argument.data);
  }
  bind(DNNL_ARG_SCRATCHPAD, scratch_bytes_ > 0 ? scratch : nullptr);

  // oneDNN holds on to the thread's pool if a primitive throws, and uses it for the next one.
  thread_local HostPool pool(host);
  pool.serve(host);
  dnnl::stream stream = dnnl::threadpool_interop::make_stream(engine, &pool);
  primitive_.execute(stream, memories);
  stream.wait();
}

}  // namespace tenon::cpu
