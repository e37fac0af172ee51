// The text that kernels make during one call. String tensors hold views of it, which kernels copy freely.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

#include "core/memory/memory_budget.hpp"
#include "tenon/abi/base.h"

namespace tenon {

class TextPool {
 public:
  explicit TextPool(const MemoryBudget& budget) : budget_(budget) {}

  tenon_string store(std::string_view text);
  void clear();

  std::size_t count() const { return texts_.size(); }
  /// With what it takes to keep track of each text.
  std::size_t bytes() const { return bytes_; }
  /// Frees every text from number `first` on, unless one of the `live` addresses lies in it.
  void sweep(std::size_t first, std::vector<const char*> live);

 private:
  struct Text {
    std::vector<char> letters;
    MemoryBudget::Charge charge;
  };

  const MemoryBudget& budget_;
  std::vector<Text> texts_;
  std::size_t bytes_ = 0;
};

}  // namespace tenon
