#pragma once

#include <memory>
#include <type_traits>
#include <utility>

#include "absl/status/statusor.h"
#include "broker/db/connection_pool.h"
#include "common/base/future.h"
#include "common/rpc/loop.h"

namespace belfry {

// How one part of the broker uses the database, from the loop. It runs transactions of one class,
// in the order in which they come, on a bounded share of the pool.
class TransactionQueue {
 public:
  TransactionQueue(ConnectionPool& pool, WorkClass work_class, size_t max_connections)
      : pool_(pool), queue_(pool.AddQueue(work_class, max_connections)) {}

  // Runs `work(Transaction&)` on a thread of the pool, and again if it loses a deadlock or gives
  // way to a lock. Then calls `done` on the loop, with a Status if the work returns nothing and
  // otherwise with a StatusOr. It is Unavailable if the database is down, or if no connection came
  // free in 5 s (30 s for long work).
  template <typename Work, typename Done>
  void Run(TransactionKind kind, Work work, Done done) {
    using Result = std::invoke_result_t<Work, Transaction&>;
    if constexpr (std::is_void_v<Result>) {
      pool_.Submit(queue_, kind, std::move(work), std::move(done));
    } else {
      const auto result = std::make_shared<Result>();
      pool_.Submit(
          queue_, kind, [result, work = std::move(work)](Transaction& tx) { *result = work(tx); },
          [result, done = std::move(done)](const absl::Status& status) {
            done(status.ok() ? absl::StatusOr<Result>(std::move(*result)) : status);
          });
    }
  }

  // The same for a coroutine.
  template <typename Work>
  auto Transact(TransactionKind kind, Work work) {
    using Result = std::invoke_result_t<Work, Transaction&>;
    using Answer = std::conditional_t<std::is_void_v<Result>, absl::Status, absl::StatusOr<Result>>;
    return Future<Answer>::FromCallback(
        [&](auto done) { Run(kind, std::move(work), std::move(done)); });
  }

 private:
  ConnectionPool& pool_;
  ConnectionPool::Queue& queue_;
};

}  // namespace belfry
