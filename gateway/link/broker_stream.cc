#include "gateway/link/broker_stream.h"

#include <chrono>
#include <utility>

#include "common/rpc/wire.h"

namespace belfry {
namespace {

constexpr size_t kMaxQueuedBytes = size_t{256} << 20;

}  // namespace

BrokerStream::BrokerStream(Loop& loop, const BrokerCandidate& broker, const std::string& key,
                           ProgressFlag& progress, StreamCallbacks callbacks)
    : loop_(loop),
      broker_(broker),
      progress_(progress),
      callbacks_(std::move(callbacks)),
      stub_(broker.channel),
      unary_client_(loop, broker.channel, key) {
  context_.AddMetadata("authorization", "Bearer " + key);
}

void BrokerStream::Start(const v1::GatewayHello& hello) {
  v1::Up item;
  *item.mutable_hello() = hello;
  queue_.Push(item);
  stream_ = stub_.PrepareCall(&context_, "/belfry.v1.Link/Connect", loop_.queue());
  writing_ = true;
  stream_->StartCall(Loop::Tag([this, self = shared_from_this()](bool ok) {
    if (!ok) return Finish();
    OnWritten(ok);
    Read();
  }));
}

void BrokerStream::Send(std::string_view items) {
  queue_.Push(items);
  if (queue_.bytes() > kMaxQueuedBytes) return Cancel("the broker is not reading");
  Write();
}

void BrokerStream::Beat(bool joined) {
  if (silence_.OnBeat(joined)) return Cancel("the broker has gone silent");
  if (linked_) SendCredit();
}

void BrokerStream::Cancel(std::string why) {
  cancelled_because_ = std::move(why);
  context_.TryCancel();
}

void BrokerStream::Read() {
  stream_->Read(&incoming_, Loop::Tag([this, self = shared_from_this()](bool ok) {
    if (!ok) return Finish();
    silence_.OnHeard();
    const auto response = Decode<v1::ConnectResponse>(incoming_);
    if (!response) {
      Cancel("the broker sent a malformed message");
      return Finish();
    }
    if (!response->items().empty()) Receive(response);
    Read();
  }));
}

void BrokerStream::Receive(const std::shared_ptr<const v1::ConnectResponse>& response) {
  if (!std::exchange(linked_, true)) callbacks_.on_linked(response->items(0).hello());
  // The last worker to finish runs this, so it touches only what is safe on any thread.
  const auto on_handled = [response, credit = credit_, weak = weak_from_this(),
                           &loop = loop_](const v1::ConnectResponse*) {
    if (!credit->Add(response->weight(), response->credit_at_once())) return;
    loop.Post([weak] {
      if (const auto self = weak.lock()) self->SendCredit();
    });
  };
  callbacks_.on_items({{response.get(), on_handled},
                       Clock::now() - std::chrono::microseconds(response->waited_micros())});
}

void BrokerStream::SendCredit() {
  v1::Up item;
  item.mutable_credit()->set_weight(credit_->Take());
  item.mutable_credit()->set_working(progress_.Take());
  queue_.Push(item);
  Write();
}

void BrokerStream::Write() {
  if (writing_ || finishing_ || queue_.empty()) return;
  writing_ = true;
  stream_->Write(ToBuffer(queue_.Pop().bytes),
                 Loop::Tag([self = shared_from_this()](bool ok) { self->OnWritten(ok); }));
}

void BrokerStream::OnWritten(bool ok) {
  if (!ok) return;  // The read fails too, and ends the call.
  writing_ = false;
  Write();
}

void BrokerStream::Finish() {
  finishing_ = true;
  stream_->Finish(&status_, Loop::Tag([this, self = shared_from_this()](bool) {
    callbacks_.on_ended(cancelled_because_.empty() ? status_.error_message() : cancelled_because_);
  }));
}

}  // namespace belfry
