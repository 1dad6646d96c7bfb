#pragma once

#include <grpcpp/generic/generic_stub.h>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "belfry/v1/link.pb.h"
#include "common/rpc/grpc_client.h"
#include "common/rpc/item_queue.h"
#include "common/rpc/loop.h"
#include "gateway/link/broker_choice.h"
#include "gateway/link/flow_control.h"
#include "gateway/link/link_event.h"
#include "gateway/link/liveness.h"

namespace belfry {

// One Connect call to one broker, from dialling to its end. Use it on the loop's thread. Pending
// I/O keeps it alive, so it must be held in a shared_ptr.
class BrokerStream : public std::enable_shared_from_this<BrokerStream> {
 public:
  struct StreamCallbacks {
    // The broker has answered with its hello.
    std::function<void(const v1::BrokerHello&)> on_linked;
    std::function<void(LinkItems)> on_items;
    // The call has ended, whether or not the broker ever answered.
    std::function<void(const std::string& why)> on_ended;
  };

  BrokerStream(Loop& loop, const BrokerCandidate& broker, const std::string& key,
               ProgressFlag& progress, StreamCallbacks callbacks);

  // Starts the call, with `hello` as its first item.
  void Start(const v1::GatewayHello& hello);
  // Queues items that an ItemQueue has encoded.
  void Send(std::string_view items);
  // Sends the heartbeat, or ends the call if the broker is silent. Call it every kLinkBeat.
  // `joined` is as for SilenceDetector.
  void Beat(bool joined);
  // Ends the call. `on_ended` is called later, with `why`.
  void Cancel(std::string why);

  const BrokerCandidate& broker() const { return broker_; }
  bool linked() const { return linked_; }
  // Returns a client for unary calls to the same broker, which are cancelled with this stream.
  GrpcClient& unary_client() { return unary_client_; }

 private:
  void Read();
  void Receive(const std::shared_ptr<const v1::ConnectResponse>& response);
  void SendCredit();
  void Write();
  void OnWritten(bool ok);
  void Finish();

  Loop& loop_;
  const BrokerCandidate broker_;
  ProgressFlag& progress_;
  StreamCallbacks callbacks_;
  grpc::GenericStub stub_;
  GrpcClient unary_client_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  grpc::ByteBuffer incoming_;
  grpc::Status status_;
  ItemQueue queue_;
  // The counter is shared with the workers, which may finish a response after the stream has ended.
  std::shared_ptr<CreditCounter> credit_ = std::make_shared<CreditCounter>();
  SilenceDetector silence_;
  std::string cancelled_because_;
  bool linked_ = false;
  bool writing_ = false;
  bool finishing_ = false;
};

}  // namespace belfry
