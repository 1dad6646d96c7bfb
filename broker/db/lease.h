#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string>

#include "broker/db/database.h"

namespace belfry {

// Makes this broker the only one that serves its database. Two would each have half the sockets,
// and neither would hear of the other's events and revocations.
//
// It migrates the schema, waits for the lease, and renews it every second. While the database is
// down nobody else can take it either, so the holder goes on serving.
class Lease {
 public:
  struct Hooks {
    // Runs in the transaction that takes the lease. Its effects precede serving.
    std::function<void(Transaction&)> prepare;
    // Runs once, when the broker begins to serve.
    std::function<void()> serve;
    // The broker must stop: it cannot use this database, or another broker has taken over.
    std::function<void(const absl::Status&)> fatal;
  };

  // `name` tells a waiting broker's operator which one has the lease.
  Lease(const DatabaseSource& source, Loop& loop, std::string name);

  // Before the loop starts.
  void Start(Hooks hooks);
  // After the loop has stopped.
  void Release();

  // These two are for any thread.

  // Unavailable, with the reason, until the lease is held.
  absl::Status Readiness() const;
  // Fails `tx` if another broker has taken over, since this one could not evict its sockets.
  void Confirm(Transaction& tx) const;

 private:
  void Prepare();
  void Acquire();
  // Waits for the database to return, and then for the holder to renew.
  void StandBack();
  void Renew();
  // Says why the broker is not ready, and runs `step` again soon.
  void Wait(const absl::Status& why, void (Lease::*step)());

  Loop& loop_;
  const std::string id_;
  const std::string name_;
  Hooks hooks_;
  bool rival_seen_ = false;
  bool interrupted_ = false;  // The last renewal found the database down.
  std::atomic<bool> held_ = false;
  mutable std::mutex mutex_;
  absl::Status waiting_;  // Guarded by `mutex_`.
  Database database_;     // Its own connection, so that no load can delay a renewal.
};

}  // namespace belfry
