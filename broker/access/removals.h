#pragma once

#include <functional>
#include <vector>

#include "absl/status/status.h"
#include "belfry/v1/peer.pb.h"
#include "broker/access/fact.h"
#include "broker/access/permits.h"
#include "broker/cluster/removal_log.h"
#include "common/base/future.h"

namespace belfry {

// Puts removals of access into force: on this broker, and at the same time, through the log, on all
// the others. It also applies the removals that the other brokers have logged.
class Removals {
 public:
  // Applies a removal that names sockets or users, as opposed to a fact that permits depend on.
  using ApplyToSockets = std::function<void(const v1::Removal&)>;

  Removals(Permits& permits, RemovalLog& log, ApplyToSockets apply_to_sockets);

  // Succeeds once `removals` are in force on every broker. A broker that has lost its lease, and so
  // delivers nothing that a permit guards, is not waited for.
  Future<absl::Status> Enforce(const std::vector<v1::Removal>& removals);

  // The same for a change that a transaction has made and has logged as `entries`.
  Future<absl::Status> EnforceLogged(Fact change, LogRange entries);

 private:
  // Gives the outcome of `elsewhere`, once the permits here have been checked too.
  Future<absl::Status> RecheckAndAwait(std::vector<Fact> changes, Future<absl::Status> elsewhere);

  Permits& permits_;
  RemovalLog& log_;
  ApplyToSockets apply_to_sockets_;
};

}  // namespace belfry
