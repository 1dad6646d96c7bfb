#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "broker/cluster/leadership.h"
#include "broker/outbox/outbox_table.h"
#include "broker/publish/publish_pipeline.h"
#include "common/base/bisector.h"
#include "common/base/clock.h"
#include "common/runtime/busy.h"

namespace belfry {

// Carries out what applications have committed through belfry.publish, belfry.notify and
// belfry.recheck. Among joined brokers, only the leader does.
//
// It polls, because LISTEN does not pass PgBouncer, and NOTIFY makes all commits queue on one lock.
// It keeps no cursor, because transactions commit in any order: whatever is in the table is to be
// done.
//
// A notification is stored by the transaction that deletes its row, so exactly once. An event's row
// is deleted after the event has gone out, so at least once. If the database refuses a batch, it is
// tried again in halves, and the row that is to blame is set aside.
class Outbox {
 public:
  Outbox(OutboxTable& table, PublishPipeline& pipeline, const Leadership& leadership,
         Scheduler& scheduler)
      : table_(table), pipeline_(pipeline), leadership_(leadership), scheduler_(scheduler) {}

  // Starts polling, the first time that it is called. With a `backlog` it first waits for the
  // gateways to restore their sockets.
  void Start(bool backlog);

  // Takes no more rows, and keeps `busy` until the rows that it has carried out are deleted.
  void Drain(Busy::Token busy) {
    if (started_) draining_ = std::move(busy);
  }

 private:
  class TakenItems;

  void PollAfter(Duration delay);
  void Poll();
  // For a broker that is draining or does not lead.
  void DeleteFinished();
  void OnTaken(OutboxTable::Taken taken);
  void OnFailure(const absl::Status& status, int64_t first_id);

  OutboxTable& table_;
  PublishPipeline& pipeline_;
  const Leadership& leadership_;
  Scheduler& scheduler_;
  bool started_ = false;
  Busy::Token draining_;
  std::vector<OutboxRow> finished_;  // Carried out, and still in the table.
  Bisector search_;  // Until it is done, it looks for a row that the database refuses.
};

}  // namespace belfry
