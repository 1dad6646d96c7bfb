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
  // What holds access that rests on a socket's credentials, and not on a permit.
  struct SocketHooks {
    // Applies a removal that names sockets or users, as opposed to a fact.
    std::function<void(const v1::Removal&)> apply;
    std::function<void(bool current)> set_current;  // As in RemovalLog::Reader.
  };

  Removals(Permits& permits, RemovalLog& log, SocketHooks sockets);

  // Succeeds once `removals` are in force on every broker. A broker that has lost its lease, and so
  // delivers nothing behind the resource or the tenant gate, is not waited for.
  Future<absl::Status> Enforce(const std::vector<v1::Removal>& removals);

  // The same for a change that a transaction has made and has logged as `entries`.
  Future<absl::Status> EnforceLogged(Fact change, LogRange entries);

 private:
  // Gives the outcome of `elsewhere`, once the permits here have been checked too.
  Future<absl::Status> RecheckAndAwait(std::vector<Fact> changes, Future<absl::Status> elsewhere);

  Permits& permits_;
  RemovalLog& log_;
  SocketHooks sockets_;
};

}  // namespace belfry
