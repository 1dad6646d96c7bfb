#include "broker/access/access_changes.h"

#include <utility>
#include <vector>

#include "broker/access/removal_kinds.h"

namespace belfry {

AccessChanges::AccessChanges(ConnectionPool& pool, const Parts& parts)
    : parts_(parts),
      urgent_(pool, WorkClass::kUrgent, 2),
      quick_(pool, WorkClass::kShort, 3),
      slow_(pool, WorkClass::kLong, 3) {
  // New access matters only to a permit that is about to expire.
  parts.peers.OnNotice(v1::PeerItem::kGranted, [this](BrokerId, const v1::PeerItem&) {
    parts_.permits.Recheck({Fact::NoLaterExpiry().Gone()});
  });
}

Future<absl::StatusOr<AccessChanges::Committed>> AccessChanges::Commit(ChangeClass change_class,
                                                                       const Work& work) {
  TransactionQueue& queue = change_class == ChangeClass::kUrgent  ? urgent_
                            : change_class == ChangeClass::kQuick ? quick_
                                                                  : slow_;
  return queue.Transact(change_class == ChangeClass::kUnbounded ? TransactionKind::kLongWrite
                                                                : TransactionKind::kWrite,
                        [this, work](Transaction& tx) {
                          const Edit edit = work(tx);
                          // This runs even if the answer to the commit is lost. CommitAndEnforce
                          // announces the change again, which is harmless, in order to wait for the
                          // checks.
                          tx.AfterCommit([this, edit] {
                            parts_.permits.Recheck({edit.fact});
                            if (edit.additive) NotifyPeersOfGrant();
                          });
                          if (edit.additive) return Committed{edit};
                          return Committed{edit, parts_.log.Append(tx, {ChangeRemoval(edit.fact)})};
                        });
}

Future<absl::Status> AccessChanges::CommitAndEnforce(ChangeClass change_class, Work work) {
  const absl::StatusOr<Committed> committed = co_await Commit(change_class, work);
  if (!committed.ok()) co_return committed.status();
  if (!committed->edit.additive) {
    co_return co_await parts_.removals.EnforceLogged(committed->edit.fact, committed->entries);
  }
  const std::vector changes{committed->edit.fact};
  co_await Signal::FromCallback(&Permits::Recheck, parts_.permits, changes);
  co_return absl::OkStatus();
}

void AccessChanges::WarmUp() {
  for (TransactionQueue* queue : {&urgent_, &urgent_, &quick_}) {
    queue->Run(TransactionKind::kRead, [](Transaction&) {}, [](const absl::Status&) {});
  }
}

// One notice serves all the grants that commit in the current callback.
void AccessChanges::NotifyPeersOfGrant() {
  if (std::exchange(notice_due_, true)) return;
  parts_.scheduler.After({}, [this] {
    notice_due_ = false;
    v1::PeerItem notice;
    notice.set_granted(true);
    parts_.peers.NotifyAll(notice);
  });
}

}  // namespace belfry
