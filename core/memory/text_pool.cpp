#include "core/memory/text_pool.hpp"

#include <algorithm>
#include <functional>

namespace tenon {

tenon_string TextPool::store(std::string_view text) {
  if (text.empty()) {
    return {"", 0};
  }
  MemoryBudget::Charge charge = budget_.charge(text.size());
  texts_.push_back({{text.begin(), text.end()}, std::move(charge)});
  bytes_ += sizeof(Text) + text.size();
  return {texts_.back().letters.data(), text.size()};
}

void TextPool::clear() {
  texts_.clear();
  bytes_ = 0;
}

void TextPool::sweep(std::size_t first, std::vector<const char*> live) {
  std::ranges::sort(live);
  const auto is_dead = [&](const Text& text) {
    const auto next = std::ranges::lower_bound(live, text.letters.data());
    if (next != live.end() && std::less_equal()(*next, text.letters.data() + text.letters.size())) {
      return false;
    }
    bytes_ -= sizeof(Text) + text.letters.size();
    return true;
  };
  texts_.erase(std::remove_if(texts_.begin() + static_cast<std::ptrdiff_t>(first), texts_.end(), is_dead),
               texts_.end());
}

}  // namespace tenon
