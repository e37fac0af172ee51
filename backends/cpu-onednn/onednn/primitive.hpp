// Runs oneDNN's primitives on the host's threads.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <utility>
#include <vector>

#include "onednn/descriptors.hpp"

namespace tenon::cpu::onednn {

/// Generated code for one set of sizes. Copies share it, and many threads may run it at once.
class Primitive {
 public:
  struct Argument {
    int role;  ///< DNNL_ARG_SRC and so on.
    const void* data;
  };
  /// The forms of scales and zero points, by role, which a PrimitiveDesc does not know.
  using Parameters = std::vector<std::pair<int, MemoryDesc>>;

  /// Declines the node if oneDNN has no implementation.
  explicit Primitive(PrimitiveDesc description, Parameters parameters = {});

  const PrimitiveDesc& description() const { return description_; }
  std::size_t scratch_bytes() const { return scratch_bytes_; }
  /// Each argument has the form that the description gives it. One without data is left out.
  void run(kit::Host host, std::initializer_list<Argument> arguments, void* scratch) const;

 private:
  const_dnnl_memory_desc_t form_of(int role) const;

  PrimitiveDesc description_;
  Parameters parameters_;
  std::shared_ptr<dnnl_primitive> handle_;
  std::size_t scratch_bytes_ = 0;
};

}  // namespace tenon::cpu::onednn
