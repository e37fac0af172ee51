// Reorders weights, and keeps the results in a list that needs no lock.
#include "onednn/packed_weights.hpp"

#include "onednn/primitive.hpp"

namespace tenon::cpu::onednn {

void reorder(kit::Host host, const MemoryDesc& from, const void* source, const MemoryDesc& to, void* target) {
  const Primitive primitive(PrimitiveDesc::reorder(host, from, to));
  const WeightBuffer scratch = allocate_weights(primitive.scratch_bytes());
  primitive.run(host, {{DNNL_ARG_FROM, source}, {DNNL_ARG_TO, target}}, scratch.get());
}

PrimitiveDesc describe_for_shared_weights(const Describe& describe, const MemoryDesc& any, const MemoryDesc& usual) {
  PrimitiveDesc best = describe(any);
  if (!best || best.operand(DNNL_ARG_WEIGHTS) == usual) {
    return best;
  }
  PrimitiveDesc shared = describe(usual);
  return shared && shared.implementation() == best.implementation() ? shared : best;
}

const std::byte* PackedWeights::in_format(const MemoryDesc& format,
                                          const std::function<void(std::byte* packed)>& fill) const {
  const auto pack = [&] {
    const WeightBuffer data = allocate_weights(format.bytes());
    fill(data.get());
    return Copy{format, data};
  };
  const Copy* copy = &first_.get(pack);
  while (copy->format != format) {
    copy = &copy->next.get(pack);
  }
  return copy->data.get();
}

}  // namespace tenon::cpu::onednn
