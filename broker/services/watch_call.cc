#include "broker/services/bus_service.h"

namespace belfry {
namespace {

// Writes one watcher's mailbox to its call.
class WatchStream : public std::enable_shared_from_this<WatchStream> {
 public:
  WatchStream(Loop& loop, Bus& bus, std::shared_ptr<Call> call)
      : loop_(loop), bus_(bus), call_(std::move(call)) {}

  void Start(const v1::WatchRequest& request) {
    std::vector<Topic> topics;
    const absl::Status status = bus_.rules.CheckTopics(request.topics(), topics);
    if (!status.ok()) return call_->Finish(status);
    bus_.replicator.Want(topics, Replicator::Use::kWatcher,
                         std::bind_front(&WatchStream::Add, shared_from_this(), topics));
  }

 private:
  void Add(const std::vector<Topic>& topics, Replicator::Hold hold) {
    if (call_->ended()) return call_->Finish(absl::CancelledError());
    if (const absl::Status ready = bus_.replicator.Readiness(); !ready.ok()) {
      return call_->Finish(ready);
    }
    // The watcher is what keeps this alive, and the hold.
    const auto on_message = [this, self = shared_from_this(), hold = std::move(hold)] {
      loop_.Defer([self] { self->Pump(); });
    };
    id_ = bus_.watchers.Add(topics, on_message, [this](const absl::Status& why) {
      end_ = why;
      Pump();
    });
    call_->OnEnd([&watchers = bus_.watchers, id = id_] { watchers.Remove(id); });
  }

  void Pump() {
    if (writing_) return;
    if (!end_.ok()) return call_->Finish(end_);
    std::optional<Watchers::Message> message = bus_.watchers.Take(id_);
    if (!message) return;
    writing_ = true;
    const auto on_written = [this, self = shared_from_this()](bool ok) {
      if (!ok) return;
      writing_ = false;
      Pump();
      bus_.intake.Resume();
    };
    call_->Write(std::move(message->bytes), on_written, message->more);
  }

  Loop& loop_;
  Bus& bus_;
  std::shared_ptr<Call> call_;
  Watchers::Id id_ = 0;
  bool writing_ = false;
  absl::Status end_;  // An error once the broker has stopped serving.
};

}  // namespace

void AddWatchCall(Api& api, const Keyring& keys, Loop& loop, Bus& bus) {
  api.AddServerStream<v1::WatchRequest>(
      "belfry.v1.Bus.Watch", &keys, [&loop, &bus](const auto& request, const auto& call) {
        std::make_shared<WatchStream>(loop, bus, call)->Start(request);
      });
}

}  // namespace belfry
