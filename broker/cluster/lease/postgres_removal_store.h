#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "broker/cluster/lease/postgres_lease_store.h"
#include "broker/cluster/lease/removal_store.h"
#include "broker/db/connection_pool.h"
#include "broker/db/transaction_queue.h"

namespace belfry {

// Returns the id of the broker that holds a lease under this UUID.
BrokerId BrokerIdOf(std::string_view holder);

// Keeps the removal log in belfry.removals, and its last number in belfry.last_removal.
class PostgresRemovalStore final : public RemovalStore {
 public:
  // `holder` is the UUID of this broker's lease.
  PostgresRemovalStore(std::string holder, const PostgresLeaseStore& leases, ConnectionPool& pool);

  LogRange Append(Transaction& tx, const std::vector<v1::Removal>& removals) const override;
  void Commit(const std::vector<v1::Removal>& removals,
              std::function<void(const absl::StatusOr<LogRange>&)> done) override;
  void Read(const LeaseCheckpoint& checkpoint, uint64_t after,
            std::function<void(const absl::StatusOr<LogReading>&)> done) override;
  void Prune() override;

 private:
  LogReading Fetch(Transaction& tx, const LeaseCheckpoint& checkpoint, uint64_t after) const;

  const std::string holder_;
  const PostgresLeaseStore& leases_;
  TransactionQueue reader_;
  TransactionQueue writer_;
};

}  // namespace belfry
