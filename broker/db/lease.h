#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string>

#include "broker/db/database.h"

namespace belfry {

// Makes sure that the brokers which serve a database know of each other: there is one, or all are
// joined on the same terms. Otherwise each would have some of the sockets, and none would hear of
// the others' events and revocations.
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

  // For a joined broker.
  struct Sharing {
    std::string holder;  // A UUID.
    std::string terms;
    // While this fails, the lease is not taken.
    std::function<absl::Status()> hindrance;
    // These run in the transaction that takes the lease, and in each that renews it.
    std::function<void(Transaction&)> taking;
    std::function<void(Transaction&)> renewing;
    // After either. No other broker can find the lease expired before `end`.
    std::function<void(Time end)> held;
  };

  // `name` tells a waiting broker's operator which one has the lease.
  Lease(const DatabaseSource& source, Loop& loop, std::string name, std::optional<Sharing> sharing);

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
  // Returns why it must wait, if it must.
  std::string Take(Transaction& tx);
  void OnHeld(Time asked);
  // Waits for the database to return, and then for the holder to renew.
  void StandBack();
  void Renew();
  // Says why the broker is not ready, and runs `step` again soon.
  void Wait(const absl::Status& why, void (Lease::*step)());
  void SetUnready(const absl::Status& why);

  Loop& loop_;
  const std::optional<Sharing> sharing_;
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
