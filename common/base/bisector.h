#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>

namespace belfry {

// Finds the items that make a batch fail, by saying which part of it to try next. The caller tries
// part(), and then calls Split if it has failed, or Advance to be done with it.
//
// With items 0 to 3, of which 2 is bad, the parts are [0, 4), [0, 2), [2, 4), [2, 3) and [3, 4).
class Bisector {
 public:
  enum class Order : uint8_t {
    kKeepOrder,     // No item succeeds before an earlier one has been dealt with.
    kLargestFirst,  // Halves come before quarters, which soon shows whether anything succeeds.
  };

  struct Range {
    size_t begin;
    size_t end;

    size_t size() const { return end - begin; }
  };

  // One that is done already.
  Bisector() = default;
  Bisector(size_t items, Order order) : order_(order), parts_{{0, items}} {}

  bool done() const { return parts_.empty(); }
  // These three must not be called once done().
  Range part() const { return parts_.front(); }
  void Advance() { parts_.pop_front(); }
  // Replaces part() by its halves. Returns false, and does nothing, if it is a single item, which
  // is therefore a bad one.
  bool Split() {
    const auto [begin, end] = part();
    if (end - begin < 2) return false;
    Advance();
    const size_t middle = begin + (end - begin) / 2;
    parts_.insert(order_ == Order::kKeepOrder ? parts_.begin() : parts_.end(),
                  {{begin, middle}, {middle, end}});
    return true;
  }

 private:
  Order order_ = Order::kKeepOrder;
  std::deque<Range> parts_;
};

}  // namespace belfry
