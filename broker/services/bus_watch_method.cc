#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "belfry/v1/bus.pb.h"
#include "broker/cluster/routing.h"
#include "broker/publish/watchers.h"
#include "broker/server/grpc_call.h"
#include "broker/server/method_table.h"
#include "broker/services/bus_service.h"
#include "common/protocol/topic.h"

namespace belfry {
namespace {

// Writes one watcher's mailbox to its call.
class WatchStream : public std::enable_shared_from_this<WatchStream> {
 public:
  WatchStream(const WatchMethodParts& parts, std::shared_ptr<GrpcCall> call)
      : parts_(parts), call_(std::move(call)) {}

  void Start(const v1::WatchRequest& request) {
    std::vector<Topic> topics;
    const absl::Status status = parts_.rules.CheckTopics(request.topics(), topics);
    if (!status.ok()) return call_->Finish(status);
    parts_.routing.Subscribe(topics, Routing::Subscriber::kWatcher,
                             std::bind_front(&WatchStream::Add, shared_from_this(), topics));
  }

 private:
  void Add(const std::vector<Topic>& topics, const InterestHold& hold) {
    if (call_->ended()) return call_->Finish(absl::CancelledError());
    absl::Status status = parts_.leadership.Readiness();
    for (const Topic& topic : topics) status.Update(parts_.rules.topics.CheckStillRouted(topic));
    if (!status.ok()) return call_->Finish(status);
    // This callback, which Watchers keeps, keeps the stream and the hold alive.
    const auto on_message = [this, self = shared_from_this(), hold] {
      parts_.loop.Defer([self] { self->WriteNext(); });
    };
    id_ = parts_.watchers.Add(topics, on_message, [this](const absl::Status& why) {
      end_ = why;
      WriteNext();
    });
    call_->OnEnd([&watchers = parts_.watchers, id = id_] { watchers.Remove(id); });
  }

  void WriteNext() {
    if (writing_) return;
    if (!end_.ok()) return call_->Finish(end_);
    std::optional<Watchers::Outgoing> message = parts_.watchers.Take(id_);
    if (!message) return;
    writing_ = true;
    const auto on_written = [this, self = shared_from_this()](bool ok) {
      if (!ok) return;
      writing_ = false;
      WriteNext();
      parts_.scheduler.Resume();
    };
    call_->Write(std::move(message->bytes), on_written, message->more);
  }

  WatchMethodParts parts_;
  std::shared_ptr<GrpcCall> call_;
  Watchers::Id id_ = 0;
  bool writing_ = false;
  absl::Status end_;  // An error once Watchers has ended the stream.
};

}  // namespace

void AddWatchMethod(MethodTable& table, const WatchMethodParts& parts) {
  table.AddServerStream<v1::WatchRequest>(
      "belfry.v1.Bus.Watch", Right::kWatch, [parts](const auto& request, const auto& call) {
        std::make_shared<WatchStream>(parts, call)->Start(request);
      });
}

}  // namespace belfry
