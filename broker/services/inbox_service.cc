#include "broker/services/inbox_service.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "broker/access/field_reader.h"
#include "broker/inbox/insert.h"
#include "broker/inbox/verbs.h"
#include "broker/outbox/sql_outbox_table.h"
#include "broker/publish/publish_scheduler.h"
#include "broker/server/requests/batch_reader.h"
#include "broker/services/item_errors.h"
#include "broker/services/no_database.h"
#include "common/base/invalid_field.h"

namespace belfry {
namespace {

// `item` is a NotifyRequest in `request`.
absl::StatusOr<NotificationDraft> DraftFrom(const EncodedRequest& request, std::string_view item,
                                            const PublicationRules& rules) {
  v1::NotifyRequest decoded;
  if (absl::Status status = request.DecodeItem(item, rules.max_event_bytes, decoded);
      !status.ok()) {
    return status;
  }
  absl::StatusOr<NotificationDraft> draft = NotificationDraft::From(decoded, rules);
  // Decoding has turned `data` into `json`, and an error must name the field that was sent.
  constexpr std::string_view kJsonPrefix = "json: ";
  const std::string_view error = Std(draft.status().message());
  if (error.starts_with(kJsonPrefix) &&
      EncodedRequest::HasData(item, *v1::NotifyRequest::descriptor())) {
    return InvalidField("data", error.substr(kJsonPrefix.size()));
  }
  return draft;
}

void Notify(const InboxServiceParts& parts,
            const UnaryCall<EncodedRequest, v1::NotifyResponse>& call) {
  absl::StatusOr<NotificationDraft> draft =
      DraftFrom(call.request(), call.request().bytes(), parts.rules);
  if (!draft.ok()) return call.Answer(draft.status());
  const auto answer = [call = call.WithoutRequest()](const Notifier::Results& results) {
    if (!results.front().ok()) return call.Answer(results.front().status());
    v1::NotifyResponse response;
    response.set_created(*results.front());
    call.Answer(response);
  };
  parts.notifier.Notify({*std::move(draft)}, answer);
}

// A NotifyBatch whose items are being checked, a step at a time. They are then stored together.
class DraftBatch {
 public:
  using BatchCall = UnaryCall<EncodedRequest, v1::NotifyBatchResponse>;

  DraftBatch(const InboxServiceParts& parts, const BatchCall& call)
      : parts_(parts), call_(call.WithoutRequest()), items_(call.shared_request()) {}

  // About what the request and its drafts will hold. The largest batch is charged less, so that
  // it fits in the scheduler and leaves room for small ones.
  static size_t Charge(const BatchCall& call) {
    const size_t drafts = sizeof(NotificationDraft) * call.request().outer_fields() +
                          sizeof(std::string) * call.request().fields();
    return std::min(call.bytes() + drafts, PublishScheduler::kMaxWaitingBytes * 3 / 4);
  }

  // A PublishScheduler::Step.
  bool Step() {
    for (StepBudget budget; !items_.done() && !budget.spent(); items_.Advance()) {
      budget.SpendItem();
      budget.SpendBytes(items_.item().size());
      absl::StatusOr<NotificationDraft> draft =
          DraftFrom(items_.request(), items_.item(), parts_.rules);
      const bool unexplained = checks_.size() - notices_.size() >= kMaxExplainedErrors;
      checks_.push_back(unexplained ? absl::Status(draft.status().code(), "") : draft.status());
      if (draft.ok()) notices_.push_back(*std::move(draft));
    }
    if (!items_.done()) return false;
    parts_.notifier.Notify(std::move(notices_), std::bind_front(Answer, call_, std::move(checks_)));
    return true;
  }

 private:
  static void Answer(const BatchCall& call, const std::vector<absl::Status>& checks,
                     const Notifier::Results& results) {
    const auto turned_away = [](const auto& result) {
      return absl::IsUnavailable(result.status()) || absl::IsResourceExhausted(result.status());
    };
    if (!results.empty() && std::ranges::all_of(results, turned_away)) {
      return call.Answer(results.front().status());
    }
    v1::NotifyBatchResponse response;
    auto next = results.begin();
    for (size_t index = 0; index < checks.size(); ++index) {
      const absl::StatusOr<uint32_t> result = checks[index].ok() ? *next++ : checks[index];
      result.ok() ? response.set_created(response.created() + *result)
                  : AddItemError(response, index, result.status());
    }
    call.Answer(response);
  }

  InboxServiceParts parts_;
  BatchCall call_;
  BatchReader items_;
  std::vector<absl::Status> checks_;        // One for each item so far.
  std::vector<NotificationDraft> notices_;  // Those that passed.
};

void NotifyBatch(const InboxServiceParts& parts, PublishScheduler& scheduler,
                 const DraftBatch::BatchCall& call) {
  const auto step = std::bind_front(&DraftBatch::Step, std::make_shared<DraftBatch>(parts, call));
  if (scheduler.Submit(DraftBatch::Charge(call), step).ok()) return;
  call.Answer(absl::ResourceExhaustedError("64 MiB of notifications wait to be checked"));
}

Future<absl::StatusOr<v1::RunCleanupResponse>> RunCleanup(Retention* retention,
                                                          const v1::RunCleanupRequest& request) {
  const uint32_t days = request.has_retention_days()
                            ? std::clamp(request.retention_days(), 1, 100'000)
                            : retention->days();
  const absl::StatusOr<uint32_t> deleted =
      co_await Future<absl::StatusOr<uint32_t>>::FromCallback(&Retention::Run, retention, days);
  if (!deleted.ok()) co_return deleted.status();
  v1::RunCleanupResponse response;
  response.set_deleted(*deleted);
  co_return response;
}

Future<absl::StatusOr<v1::EraseUserResponse>> EraseUser(InboxServiceParts parts,
                                                        const v1::UserRequest& request) {
  FieldReader read;
  const std::string user = read.User("user", request.user());
  if (!read.status().ok()) co_return read.status();

  // Access goes first, so that nothing new is addressed to the user while their rows are deleted.
  const AccessChanges::Work erase_access = [user](Transaction& tx) {
    const Edit edit = EraseAccess(tx, user);
    EraseWaitingNotifications(tx, user);
    EraseIdempotencyKeys(tx, user);
    return edit;
  };
  const auto committed =
      co_await parts.access.Commit(AccessChanges::ChangeClass::kSlow, erase_access);
  if (!committed.ok()) co_return committed.status();

  const auto closed = co_await parts.disconnector.CutOffUser(user);
  if (!closed.ok()) co_return closed.status();

  const absl::StatusOr<uint32_t> deleted = co_await parts.inboxes.Erase(user);
  if (!deleted.ok()) co_return deleted.status();

  v1::EraseUserResponse response;
  response.set_deleted(*deleted);
  response.set_disconnected(closed->disconnected());
  co_return response;
}

}  // namespace

void AddInboxService(MethodTable& table, const std::optional<InboxServiceParts>& parts) {
  const auto add = [&](std::string_view method, const CallPolicy& policy, const auto& add_handler) {
    const std::string name = "belfry.v1.Inbox." + std::string(method);
    parts ? add_handler(name, policy, *parts) : table.AddRefusal(name, policy, NoDatabase());
  };
  const CallPolicy notifies(Right::kNotify, CallPolicy::kNeedsNoTopic);
  add("Notify", notifies, [&](const auto& name, const auto& policy, const auto& inbox) {
    table.AddUnary<EncodedRequest, v1::NotifyResponse>(name, policy,
                                                       std::bind_front(Notify, inbox));
  });
  add("NotifyBatch", notifies, [&](const auto& name, const auto& policy, const auto& inbox) {
    // Batches take turns in a scheduler of their own, since storing them need not wait for a
    // gateway.
    const auto scheduler = std::make_shared<PublishScheduler>(
        PublishScheduler::Hooks{.yield = std::bind_front(&Loop::WhenIdle, &inbox.loop)});
    table.AddUnary<EncodedRequest, v1::NotifyBatchResponse>(
        name, policy,
        [inbox, scheduler](const auto& call) { NotifyBatch(inbox, *scheduler, call); });
  });
  add("RunCleanup", {Right::kInbox, CallPolicy::kAudited | CallPolicy::kNeedsNoTopic},
      [&](const auto& name, const auto& policy, const auto& inbox) {
        table.AddAsync<v1::RunCleanupRequest, v1::RunCleanupResponse>(
            name, policy, std::bind_front(RunCleanup, &inbox.retention));
      });
  add("EraseUser", {Right::kAccess, CallPolicy::kAudited},
      [&](const auto& name, const auto& policy, const auto& inbox) {
        table.AddAsync<v1::UserRequest, v1::EraseUserResponse>(name, policy,
                                                               std::bind_front(EraseUser, inbox));
      });
  for (const InboxVerb& verb : InboxVerbs()) {
    add(verb.method, {Right::kInbox, CallPolicy::kNeedsNoTopic},
        [&](const auto& name, const auto& policy, const auto& inbox) {
          table.AddUntyped(name, policy, std::bind_front(verb.run, std::ref(inbox.inboxes)));
        });
  }
}

}  // namespace belfry
