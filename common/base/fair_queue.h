#pragma once

#include <deque>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace belfry {

// A queue in which owners take turns, so that one owner's backlog delays another by one item. Each
// owner's items stay in order.
template <typename Owner, typename Item>
class FairQueue {
 public:
  bool empty() const { return turns_.empty(); }

  void Push(const Owner& owner, Item item) {
    std::deque<Item>& items = by_owner_[owner];
    if (items.empty()) turns_.push_back(owner);
    items.push_back(std::move(item));
  }

  // Removes the oldest item of the owner whose turn it is. The queue must not be empty.
  Item Pop() {
    const auto found = by_owner_.find(turns_.front());
    Item item = std::move(found->second.front());
    found->second.pop_front();
    if (found->second.empty()) {
      by_owner_.erase(found);
    } else {
      turns_.push_back(std::move(turns_.front()));
    }
    turns_.pop_front();
    return item;
  }

 private:
  absl::flat_hash_map<Owner, std::deque<Item>> by_owner_;
  std::deque<Owner> turns_;  // The keys of `by_owner_`.
};

}  // namespace belfry
