#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "broker/db/transaction_queue.h"

namespace belfry {

// Writes many small items in few transactions, one at a time: the items that arrive during one
// commit share the next. They all fail together, so no item may be one that the database refuses.
template <typename Item, typename Result>
class GroupCommit {
 public:
  static constexpr size_t kMaxItemsPerCommit = 2000;

  // Runs on the transaction's thread.
  using Work = std::function<Result(Transaction&, const std::vector<Item>&)>;
  // Gets the result of the item's transaction, and the item's place among that transaction's.
  using Done = std::function<void(const absl::StatusOr<Result>&, size_t place)>;

  GroupCommit(TransactionQueue queue, Work work) : queue_(queue), work_(std::move(work)) {}

  // It fails with Unavailable if too many items wait.
  void Submit(Item item, Done done) {
    if (waiting_.size() >= ConnectionPool::kMaxWaiting) {
      return done(absl::UnavailableError("too many writes wait for the database"), 0);
    }
    waiting_.emplace_back(std::move(item), std::move(done));
    CommitWaiting();
  }

  // Drops the callbacks that wait, for a broker that is stopping.
  void Clear() { waiting_.clear(); }

 private:
  void CommitWaiting() {
    if (waiting_.empty() || std::exchange(busy_, true)) return;
    std::vector<Item> items;
    std::vector<Done> callbacks;
    for (; !waiting_.empty() && items.size() < kMaxItemsPerCommit; waiting_.pop_front()) {
      items.push_back(std::move(waiting_.front().first));
      callbacks.push_back(std::move(waiting_.front().second));
    }
    queue_.Run(
        TransactionKind::kQuickWrite,
        [this, items = std::move(items)](Transaction& tx) { return work_(tx, items); },
        [this, callbacks = std::move(callbacks)](const absl::StatusOr<Result>& result) {
          busy_ = false;
          CommitWaiting();
          for (size_t place = 0; place < callbacks.size(); ++place) callbacks[place](result, place);
        });
  }

  TransactionQueue queue_;
  const Work work_;
  std::deque<std::pair<Item, Done>> waiting_;
  bool busy_ = false;
};

}  // namespace belfry
