#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <utility>

#include "broker/cluster/transport/nats_transport.h"
#include "broker/cluster/transport/transport.h"

namespace belfry {

// Keeps what is sent, for the test to deliver or lose. It has the tuning of NATS.
struct FakeTransport final : Transport {
  std::string_view name() const override { return "a fake"; }
  const TransportTuning& tuning() const override { return kNatsTuning; }
  void Start(BrokerId, MessageReceiver) override {}
  void Stop() override {}
  void Send(BrokerId, std::string message) override { sent.push_back(std::move(message)); }
  bool connected() const override { return true; }
  size_t max_message_bytes() const override { return max_bytes; }

  std::deque<std::string> sent;
  size_t max_bytes = 1 << 20;
};

}  // namespace belfry
