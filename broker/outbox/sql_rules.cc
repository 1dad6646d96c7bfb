#include "broker/outbox/sql_rules.h"

#include <fmt/format.h>
#include <utility>

#include "common/base/json.h"

namespace belfry {
namespace {

void WriteRules(Transaction& tx, const PublicationRules& rules) {
  tx.Query("SELECT pg_advisory_xact_lock(hashtext('belfry'), hashtext('rules'))");
  tx.Query(R"(
      DELETE FROM belfry.topic_forms; DELETE FROM belfry.limits; DELETE FROM belfry.eviction_lists)");
  for (const auto& [prefix, pattern, max_bytes, gate] : rules.topics.Patterns()) {
    tx.Query("INSERT INTO belfry.topic_forms VALUES ($1, $2, $3, $4)", prefix, pattern, max_bytes,
             gate == Gate::kResource);
  }
  tx.Query("INSERT INTO belfry.limits VALUES ($1, $2, $3, $4, $5)", rules.max_event_bytes,
           kMaxJsonDepth, PublicationRules::kMaxNameBytes, kMaxUserIdBytes,
           fmt::format("^{}$", kUserIdPattern));
  for (const auto& [name, topic_prefix] : kEvictionLists) {
    tx.Query("INSERT INTO belfry.eviction_lists VALUES ($1, $2, $3)", kEvictionEvent, name,
             topic_prefix);
  }
}

}  // namespace

SqlRules::Snapshot SqlRules::current() const {
  const std::scoped_lock lock(mutex_);
  return current_;
}

void SqlRules::Set(const PublicationRules& rules) {
  std::unique_lock lock(mutex_);
  current_ = std::make_shared<PublicationRules>(rules);
  lock.unlock();
  StoreIfDue();
}

void SqlRules::OnLeaseTaken(Transaction& tx) {
  if (tx.Query("SELECT FROM belfry.lease WHERE expires_at >= clock_timestamp()").size() <= 1) {
    WriteRules(tx, *current());
  }
  tx.AfterCommit([this] { stored_ = nullptr; });
}

void SqlRules::StoreIfDue() {
  if (!leadership_.is_leader()) {
    stored_ = nullptr;
    return;
  }
  const Snapshot rules = current();
  if (stored_ == rules || std::exchange(storing_, true)) return;
  database_.Run(
      TransactionKind::kQuickWrite, [rules](Transaction& tx) { WriteRules(tx, *rules); },
      [this, rules](const absl::Status& status) {
        storing_ = false;
        stored_ = status.ok() ? rules : nullptr;
      });
}

}  // namespace belfry
