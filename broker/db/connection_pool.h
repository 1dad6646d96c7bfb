#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>

#include "broker/db/transaction.h"
#include "common/base/clock.h"
#include "common/runtime/metrics.h"
#include "common/runtime/thread_pool.h"

namespace belfry {

class Loop;

// How long a kind of work may keep a connection. Each class leaves one more connection free for
// the classes before it, so slow work can never take the whole pool.
enum class WorkClass : uint8_t {
  kUrgent,  // Permission checks, and removals of access.
  kShort,   // A few rows.
  kBatch,   // Many rows at a time. Such work waits for locks, since a retry would cost too much.
  kLong,    // As many rows as the caller asks for. Such work waits for locks too.
};

// Connections to one database, each on a thread, shared by any number of queues of transactions.
// The pool belongs to the broker's loop. connection_pool.cc opens with the rules.
class ConnectionPool {
 public:
  // A queue that has this many unfinished transactions refuses more.
  static constexpr size_t kMaxWaiting = 10'000;

  using Done = std::function<void(const absl::Status&)>;
  struct Queue;

  ConnectionPool(std::string url, size_t connections, Loop& loop, Metrics& metrics);
  ~ConnectionPool();

  // The queue uses at most `max_connections` at a time, and lasts as long as the pool.
  Queue& AddQueue(WorkClass work_class, size_t max_connections);
  // Makes `fence` the last step of each transaction that has AfterCommit effects, so that it can
  // fail the transaction. Call this before any transaction is submitted.
  void SetFence(Transaction::Work fence) { fence_ = std::move(fence); }
  // TransactionQueue::Run describes this, and is the way to call it.
  void Submit(Queue& queue, TransactionKind kind, Transaction::Work work, Done done);

  // Call the next two only after the loop has stopped.

  // Abandons the running transactions, drops the waiting ones, and closes the connections.
  void Stop();
  // Runs a write on the calling thread, on a connection of its own.
  absl::Status RunNow(const Transaction::Work& work) const;

  const std::string& url() const { return url_; }

 private:
  struct QueuedTransaction;
  using TransactionPtr = std::shared_ptr<QueuedTransaction>;

  struct PooledConnection {
    ThreadPool<DbConnection> thread{1};
    bool connected = false;
  };

  void Enqueue(Queue& queue, const TransactionPtr& job);
  bool MayStart(const Queue& queue) const;
  void Dispatch();
  void Start(Queue& queue, PooledConnection& worker);
  void OnEnd(Queue& queue, PooledConnection& worker, const TransactionPtr& job, bool connected);
  void Finish(const TransactionPtr& job, const absl::Status& status);
  void AwaitInDoubt(const TransactionPtr& in_doubt);
  void ExpireWaiting();

  const std::string url_;
  Loop& loop_;
  Outcomes times_;
  Transaction::Work fence_;
  std::list<Queue> queues_;
  Queue& lock_retries_;
  std::list<PooledConnection> workers_;
  std::deque<PooledConnection*> idle_;  // The open ones come last, and are used first.
  std::array<size_t, static_cast<size_t>(WorkClass::kLong) + 1> running_{};  // By class.
  Time open_none_until_;  // Set when the server has had no connection to spare.
  bool expiry_due_ = false;
};

}  // namespace belfry
