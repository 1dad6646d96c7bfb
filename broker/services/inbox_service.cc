#include "broker/services/inbox_service.h"

#include <algorithm>

#include "broker/access/field_reader.h"
#include "broker/server/requests/batch_reader.h"
#include "broker/services/item_errors.h"
#include "broker/inbox/store.h"
#include "broker/sockets/disconnector.h"
#include "common/base/invalid_field.h"

namespace belfry {
namespace {

struct Parts {
  Bus& bus;
  Storage& storage;
};

// `item` is a NotifyRequest in `request`.
absl::StatusOr<Notice> NoticeFrom(const EncodedRequest& request, std::string_view item,
                                  const PublicationRules& rules) {
  v1::NotifyRequest decoded;
  if (absl::Status status = request.DecodeItem(item, rules.max_event_bytes, decoded);
      !status.ok()) {
    return status;
  }
  absl::StatusOr<Notice> notice = Notice::From(decoded, rules);
  // Decoding has turned `data` into `json`, and an error must name the field that was sent.
  constexpr std::string_view kJsonPrefix = "json: ";
  const std::string_view error = Std(notice.status().message());
  if (error.starts_with(kJsonPrefix) &&
      EncodedRequest::HasData(item, *v1::NotifyRequest::descriptor())) {
    return InvalidField("data", error.substr(kJsonPrefix.size()));
  }
  return notice;
}

void Notify(const Parts& parts, const Unary<EncodedRequest, v1::NotifyResponse>& call) {
  absl::StatusOr<Notice> notice =
      NoticeFrom(call.request(), call.request().bytes(), parts.bus.rules);
  if (!notice.ok()) return call.Answer(notice.status());
  const auto answer = [call = call.WithoutRequest()](const Notifier::Outcomes& outcomes) {
    if (!outcomes.front().ok()) return call.Answer(outcomes.front().status());
    v1::NotifyResponse response;
    response.set_created(*outcomes.front());
    call.Answer(response);
  };
  parts.storage.notifier.Notify({*std::move(notice)}, answer);
}

// A NotifyBatch whose items are being checked, a step at a time. They are then stored together.
class NoticeBatch {
 public:
  using BatchCall = Unary<EncodedRequest, v1::NotifyBatchResponse>;

  NoticeBatch(const Parts& parts, const BatchCall& call)
      : parts_(parts), call_(call.WithoutRequest()), items_(call.shared_request()) {}

  // About what the request and its notices will hold. The largest batch is charged less, so that
  // it fits in an Intake and leaves room for small ones.
  static size_t Charge(const BatchCall& call) {
    const size_t notices = sizeof(Notice) * call.request().outer_fields() +
                           sizeof(std::string) * call.request().fields();
    return std::min(call.bytes() + notices, Intake::kMaxWaitingBytes * 3 / 4);
  }

  // An Intake::Step.
  bool Step() {
    for (items_.BeginStep(); items_.more_in_step(); items_.Advance()) {
      absl::StatusOr<Notice> notice = NoticeFrom(items_.request(), items_.item(), parts_.bus.rules);
      const bool unexplained = checks_.size() - notices_.size() >= kMaxExplainedErrors;
      checks_.push_back(unexplained ? absl::Status(notice.status().code(), "") : notice.status());
      if (notice.ok()) notices_.push_back(*std::move(notice));
    }
    if (!items_.done()) return false;
    parts_.storage.notifier.Notify(std::move(notices_),
                                   std::bind_front(Answer, call_, std::move(checks_)));
    return true;
  }

 private:
  static void Answer(const BatchCall& call, const std::vector<absl::Status>& checks,
                     const Notifier::Outcomes& outcomes) {
    const auto turned_away = [](const auto& outcome) {
      return absl::IsUnavailable(outcome.status()) || absl::IsResourceExhausted(outcome.status());
    };
    if (!outcomes.empty() && std::ranges::all_of(outcomes, turned_away)) {
      return call.Answer(outcomes.front().status());
    }
    v1::NotifyBatchResponse response;
    auto next = outcomes.begin();
    for (size_t index = 0; index < checks.size(); ++index) {
      const absl::StatusOr<uint32_t> outcome = checks[index].ok() ? *next++ : checks[index];
      outcome.ok() ? response.set_created(response.created() + *outcome)
                   : AddItemError(response, index, outcome.status());
    }
    call.Answer(response);
  }

  Parts parts_;
  BatchCall call_;
  BatchReader items_;
  std::vector<absl::Status> checks_;  // One for each item so far.
  std::vector<Notice> notices_;       // Those that passed.
};

void AddNotifyBatch(Api& api, const Keyring& keys, Loop& loop, Bus& bus, Storage* storage) {
  // Not the bus's intake: storing a notification does not wait for a gateway.
  const auto never = [] { return false; };
  const auto intake = std::make_shared<Intake>(never, never);
  intake->ShareThread(std::bind_front(&Loop::WhenIdle, &loop));
  api.AddUnary<EncodedRequest, v1::NotifyBatchResponse>(
      "belfry.v1.Inbox.NotifyBatch", &keys, [&bus, storage, intake](const auto& call) {
        if (storage == nullptr) return call.Answer(NoStorage());
        const auto batch = std::make_shared<NoticeBatch>(Parts{bus, *storage}, call);
        const auto step = std::bind_front(&NoticeBatch::Step, batch);
        if (intake->Submit(NoticeBatch::Charge(call), step).ok()) return;
        call.Answer(absl::ResourceExhaustedError("64 MiB of notifications wait to be checked"));
      });
}

void RunCleanup(const Parts& parts,
                const Unary<v1::RunCleanupRequest, v1::RunCleanupResponse>& call) {
  Retention& retention = parts.storage.retention;
  const uint32_t days = call.request().has_retention_days()
                            ? std::clamp(call.request().retention_days(), 1, 100'000)
                            : retention.days();
  retention.Run(days, [call](const absl::StatusOr<uint32_t>& deleted) {
    if (!deleted.ok()) return call.Answer(deleted.status());
    v1::RunCleanupResponse response;
    response.set_deleted(*deleted);
    call.Answer(response);
  });
}

// Access goes first, so that nothing new is addressed to the user while their rows are deleted.
void EraseUser(const Parts& parts, const Unary<v1::UserRequest, v1::EraseUserResponse>& call) {
  FieldReader read(parts.bus.rules.topics);
  const std::string user = read.User("user", call.request().user());
  if (!read.status().ok()) return call.Answer(read.status());

  const auto erase_rows = [parts, call,
                           user](const absl::StatusOr<v1::DisconnectResponse>& closed) {
    if (!closed.ok()) return call.Answer(closed.status());
    parts.storage.inbox.Erase(user, [call, closed](const absl::StatusOr<uint32_t>& deleted) {
      if (!deleted.ok()) return call.Answer(deleted.status());
      v1::EraseUserResponse response;
      response.set_deleted(*deleted);
      response.set_disconnected(closed->disconnected());
      call.Answer(response);
    });
  };
  const auto erase_access = [parts, user](Transaction& tx) {
    const Edit edit = EraseAccess(tx, user);
    ErasePending(tx, user);
    parts.storage.Announce(tx, edit);
  };
  parts.storage.slow_access.Run(TransactionKind::kWrite, erase_access,
                                [parts, call, user, erase_rows](const absl::Status& status) {
                                  if (!status.ok()) return call.Answer(status);
                                  CutOffUser(parts.bus, &parts.storage, user, erase_rows);
                                });
}

}  // namespace

void AddInboxService(Api& api, const Keyring& keys, Loop& loop, Bus& bus, Storage* storage) {
  const auto add = [&]<typename Request, typename Response>(
                       const std::string& name,
                       void (*handler)(const Parts&, const Unary<Request, Response>&)) {
    api.AddUnary<Request, Response>(
        "belfry.v1.Inbox." + name, &keys, [&bus, storage, handler](const auto& call) {
          storage == nullptr ? call.Answer(NoStorage()) : handler({bus, *storage}, call);
        });
  };
  add("Notify", Notify);
  AddNotifyBatch(api, keys, loop, bus, storage);
  add("RunCleanup", RunCleanup);
  add("EraseUser", EraseUser);

  const auto add_twin = [&]<typename Request, typename Response>(
                            const std::string& name,
                            void (Inbox::*method)(const Request&, const Inbox::Done<Response>&)) {
    api.AddUnary<Request, Response>(
        "belfry.v1.Inbox." + name, &keys, [storage, method](const auto& call) {
          if (storage == nullptr) return call.Answer(NoStorage());
          (storage->inbox.*method)(call.request(),
                                   [call](const auto& reply) { call.Answer(reply); });
        });
  };
  add_twin("List", &Inbox::List);
  add_twin("CountUnread", &Inbox::CountUnread);
  add_twin("MarkRead", &Inbox::MarkRead);
  add_twin("Delete", &Inbox::Delete);
  add_twin("MarkAllRead", &Inbox::MarkAllRead);
}

}  // namespace belfry
