#include "broker/api/inbox_service.h"

#include <algorithm>

#include "broker/access/field_reader.h"
#include "broker/api/item_errors.h"
#include "broker/inbox/store.h"
#include "broker/storage/disconnect.h"

namespace belfry {
namespace {

struct Parts {
  Bus& bus;
  Storage& storage;
};

void Notify(const Parts& parts, const Unary<v1::NotifyRequest, v1::NotifyResponse>& call) {
  absl::StatusOr<Notice> notice = Notice::From(call.request(), parts.bus.rules);
  if (!notice.ok()) return call.Answer(notice.status());
  parts.storage.notifier.Notify({*std::move(notice)}, [call](const Notifier::Outcomes& outcomes) {
    if (!outcomes.front().ok()) return call.Answer(outcomes.front().status());
    v1::NotifyResponse response;
    response.set_created(*outcomes.front());
    call.Answer(response);
  });
}

void NotifyBatch(const Parts& parts,
                 const Unary<v1::NotifyBatchRequest, v1::NotifyBatchResponse>& call) {
  std::vector<absl::Status> checks;
  std::vector<Notice> notices;
  for (const v1::NotifyRequest& request : call.request().notifications()) {
    absl::StatusOr<Notice> notice = Notice::From(request, parts.bus.rules);
    checks.push_back(notice.status());
    if (notice.ok()) notices.push_back(*std::move(notice));
  }
  const auto answer = [call, checks = std::move(checks)](const Notifier::Outcomes& outcomes) {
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
  };
  parts.storage.notifier.Notify(std::move(notices), answer);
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

void AddInboxService(Api& api, const Keyring& keys, Bus& bus, Storage* storage) {
  const auto add = [&]<typename Request, typename Response>(
                       const std::string& name,
                       void (*handler)(const Parts&, const Unary<Request, Response>&)) {
    api.AddUnary<Request, Response>(
        "belfry.v1.Inbox." + name, &keys, [&bus, storage, handler](const auto& call) {
          storage == nullptr ? call.Answer(NoStorage()) : handler({bus, *storage}, call);
        });
  };
  add("Notify", Notify);
  add("NotifyBatch", NotifyBatch);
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
