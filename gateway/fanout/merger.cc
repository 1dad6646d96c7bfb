#include "gateway/fanout/merger.h"

#include <bit>
#include <utility>

namespace belfry {

void Merger::Grow(size_t words) {
  marks_.resize(words);
  frames_.resize(words * kBitsPerWord);
}

std::string_view Merger::Take() {
  const size_t bytes = std::exchange(bytes_, 0);
  if (merged_.size() < bytes) merged_.resize(bytes);
  size_t used = 0;
  for (size_t word = std::exchange(first_word_, kNoWord); used < bytes; ++word) {
    for (uint64_t bits = std::exchange(marks_[word], 0); bits != 0; bits &= bits - 1) {
      const std::string_view frame = frames_[word * kBitsPerWord + std::countr_zero(bits)];
      used += frame.copy(merged_.data() + used, frame.size());
    }
  }
  return {merged_.data(), bytes};
}

}  // namespace belfry
