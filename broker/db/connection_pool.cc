// The rules:
//
// 1. A free connection goes to the transaction that has waited longest, among the queues that are
//    within their own limit and their class's.
// 2. An urgent or short transaction does not sit on a connection while it waits for a lock. After
//    10 ms it is rolled back, and tried again from a queue that has a quarter of the pool. So calls
//    which a long transaction blocks do not hold up those which it does not.
// 3. Connections open as they are needed. While the server has none to spare, those that are open
//    do all the work.

#include "broker/db/connection_pool.h"

#include <spdlog/spdlog.h>
#include <algorithm>
#include <numeric>

#include "common/base/text.h"
#include "common/protocol/link_terms.h"
#include "common/rpc/loop.h"

namespace belfry {
namespace {

using std::chrono::milliseconds;

// The timeout doubles with each of the first retries, so that a busy row is locked in the end.
constexpr milliseconds kFirstLockTimeout{10};
constexpr int kMaxDoublings = 4;
constexpr milliseconds kExpireEvery{250};
constexpr std::chrono::seconds kPauseWhenServerIsFull{1};

size_t Index(WorkClass work_class) { return static_cast<size_t>(work_class); }

}  // namespace

struct ConnectionPool::QueuedTransaction {
  Queue& origin;
  TransactionKind kind;
  Transaction::Work work;
  Done done;
  Time submitted = Clock::now();
  Time queued;
  Time deadline;      // The time by which it must get a connection.
  int doublings = 0;  // How often its lock timeout has doubled.
  TransactionResult outcome;
};

struct ConnectionPool::Queue {
  WorkClass work_class;
  size_t max_running;
  size_t running = 0;
  size_t unfinished = 0;  // Counts those submitted here, even if they now wait to retry a lock.
  // The key is the doublings, so one that has lost a lock once passes those that are blocked for
  // long.
  std::multimap<int, TransactionPtr> waiting;
};

ConnectionPool::ConnectionPool(std::string url, size_t connections, Loop& loop, Metrics& metrics)
    : url_(std::move(url)),
      loop_(loop),
      times_(metrics, "belfry_broker_database_seconds",
             "Transactions, with their wait for a connection. Polls that find nothing are among "
             "them."),
      lock_retries_(AddQueue(WorkClass::kShort, std::max<size_t>(1, connections / 4))),
      workers_(connections) {
  for (PooledConnection& worker : workers_) idle_.push_back(&worker);
}

ConnectionPool::~ConnectionPool() { Stop(); }

ConnectionPool::Queue& ConnectionPool::AddQueue(WorkClass work_class, size_t max_connections) {
  return queues_.emplace_back(Queue{work_class, max_connections});
}

void ConnectionPool::Stop() {
  idle_.clear();
  // All are told first, so that their ends overlap.
  for (PooledConnection& worker : workers_) worker.thread.RequestStop();
  workers_.clear();
  for (Queue& queue : queues_) queue.waiting.clear();
}

absl::Status ConnectionPool::RunNow(const Transaction::Work& work) const {
  DbConnection connection({});
  return Transaction::Perform(connection, url_, TransactionKind::kQuickWrite, {}, work).status;
}

// Waiting for a connection.

void ConnectionPool::Submit(Queue& queue, TransactionKind kind, Transaction::Work work, Done done) {
  if (queue.unfinished >= kMaxWaiting) {
    return done(absl::UnavailableError("too many calls are waiting for the database"));
  }
  ++queue.unfinished;
  const auto job = std::make_shared<QueuedTransaction>(
      QueuedTransaction{queue, kind, std::move(work), std::move(done)});
  job->deadline = job->submitted + (queue.work_class == WorkClass::kLong
                                        ? StatementLimit(TransactionKind::kWrite)
                                        : Duration(kAnswerTime));
  Enqueue(queue, job);
  Dispatch();
}

void ConnectionPool::Enqueue(Queue& queue, const TransactionPtr& job) {
  job->queued = Clock::now();
  queue.waiting.emplace(job->doublings, job);
}

bool ConnectionPool::MayStart(const Queue& queue) const {
  for (size_t reserved = 1; reserved <= Index(queue.work_class); ++reserved) {
    const size_t running = std::reduce(running_.begin() + reserved, running_.end());
    if (running > 0 && running + reserved >= workers_.size()) return false;
  }
  return queue.running < queue.max_running;
}

void ConnectionPool::Dispatch() {
  const auto queued = [](const Queue& queue) { return queue.waiting.begin()->second->queued; };
  while (!idle_.empty() && (idle_.back()->connected || Clock::now() >= open_none_until_)) {
    Queue* next = nullptr;
    for (Queue& queue : queues_) {
      if (queue.waiting.empty() || !MayStart(queue)) continue;
      if (next == nullptr || queued(queue) < queued(*next)) next = &queue;
    }
    if (next == nullptr) break;
    Start(*next, *idle_.back());
    idle_.pop_back();
  }
  const auto waits = [](const Queue& queue) { return !queue.waiting.empty(); };
  if (!expiry_due_ && std::ranges::any_of(queues_, waits)) {
    expiry_due_ = true;
    loop_.After(kExpireEvery, [this] { ExpireWaiting(); });
  }
}

void ConnectionPool::ExpireWaiting() {
  expiry_due_ = false;
  std::vector<TransactionPtr> expired;
  for (Queue& queue : queues_) {
    std::erase_if(queue.waiting, [&, now = Clock::now()](const auto& entry) {
      if (now >= entry.second->deadline) expired.push_back(entry.second);
      return now >= entry.second->deadline;
    });
  }
  Dispatch();
  for (const TransactionPtr& job : expired) {
    Finish(job, DatabaseUnavailable(job->doublings > 0
                                        ? "another transaction holds a lock that this call needs"
                                        : "no connection came free in time"));
  }
}

// Running.

void ConnectionPool::Start(Queue& queue, PooledConnection& worker) {
  ++queue.running;
  ++running_.at(Index(queue.work_class));
  TransactionPtr next = std::move(queue.waiting.extract(queue.waiting.begin()).mapped());
  const Duration lock_timeout = queue.work_class <= WorkClass::kShort
                                    ? kFirstLockTimeout * (1 << next->doublings)
                                    : Duration();
  // The job goes back to the loop whole, so that what it has captured is destroyed there.
  worker.thread.Post([this, &queue, &worker, lock_timeout,
                      job = std::move(next)](DbConnection& connection) mutable {
    const auto fenced = [&](Transaction& tx) {
      job->work(tx);
      if (fence_ && tx.has_effects()) fence_(tx);
    };
    job->outcome = Transaction::Perform(connection, url_, job->kind, lock_timeout, fenced);
    loop_.Post([this, &queue, &worker, ended = std::move(job), open = connection.open()] {
      OnEnd(queue, worker, ended, open);
    });
  });
}

void ConnectionPool::OnEnd(Queue& queue, PooledConnection& worker, const TransactionPtr& job,
                           bool connected) {
  --queue.running;
  --running_.at(Index(queue.work_class));
  worker.connected = connected;
  connected ? idle_.push_back(&worker) : idle_.push_front(&worker);

  const absl::Status& status = job->outcome.status;
  const DbFault fault = FaultOf(status);
  const bool blocked =
      fault == DbFault::kLockTimeout && Clock::now() < job->submitted + StatementLimit(job->kind);
  const bool others_connected = std::ranges::any_of(workers_, &PooledConnection::connected);
  const bool displaced = fault == DbFault::kServerFull && others_connected;
  if (!others_connected) open_none_until_ = {};
  if (blocked) {
    job->doublings = std::min(job->doublings + 1, kMaxDoublings);
    job->deadline = job->submitted + StatementLimit(job->kind);
    Enqueue(lock_retries_, job);
  } else if (displaced) {
    open_none_until_ = Clock::now() + kPauseWhenServerIsFull;
    Enqueue(queue, job);
  }
  Dispatch();
  if (!blocked && !displaced) Finish(job, status);
}

void ConnectionPool::Finish(const TransactionPtr& job, const absl::Status& status) {
  --job->origin.unfinished;
  // A refusal, such as that of a cycle, is the database at work.
  times_.Observe(!absl::IsUnavailable(status) && !absl::IsInternal(status), job->submitted);
  if (absl::IsInternal(status)) spdlog::error("{}", Std(status.message()));
  if (!job->outcome.in_doubt) {
    for (const Transaction::Effect& effect : job->outcome.effects) effect();
  } else if (!job->outcome.effects.empty()) {
    AwaitInDoubt(job);
  }
  job->done(status);
}

void ConnectionPool::AwaitInDoubt(const TransactionPtr& in_doubt) {
  Submit(
      in_doubt->origin, TransactionKind::kRead,
      [lock = in_doubt->outcome.in_doubt](Transaction& tx) {
        tx.Query("SELECT pg_advisory_xact_lock($1)", lock);
      },
      [this, in_doubt](const absl::Status& status) {
        if (!status.ok())
          return loop_.After(milliseconds(250), [this, in_doubt] { AwaitInDoubt(in_doubt); });
        for (const Transaction::Effect& effect : in_doubt->outcome.effects) effect();
      });
}

}  // namespace belfry
