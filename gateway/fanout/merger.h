#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

namespace belfry {

// Sorts frames by their positions in a turn. Positions are small, distinct numbers, so it marks
// them in a bitmap instead of comparing them.
class Merger {
 public:
  // Adds a frame, whose bytes must stay valid until Take.
  void Add(uint32_t position, std::string_view frame) {
    const uint32_t word = position / kBitsPerWord;
    if (word >= marks_.size()) Grow(word + 1);
    marks_[word] |= uint64_t{1} << position % kBitsPerWord;
    frames_[position] = frame;
    first_word_ = std::min(first_word_, word);
    bytes_ += frame.size();
  }

  // Returns the added frames in order, end to end, and forgets them. The view is valid until the
  // next call.
  std::string_view Take();

 private:
  static constexpr uint32_t kBitsPerWord = 64;
  static constexpr uint32_t kNoWord = std::numeric_limits<uint32_t>::max();

  void Grow(size_t words);

  std::vector<uint64_t> marks_;
  std::vector<std::string_view> frames_;  // By position.
  uint32_t first_word_ = kNoWord;
  size_t bytes_ = 0;
  std::string merged_;
};

}  // namespace belfry
