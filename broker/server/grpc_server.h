#pragma once

#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <map>
#include <memory>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "broker/server/grpc_call.h"
#include "broker/server/method_table.h"
#include "broker/server/read_scheduler.h"
#include "broker/server/requests/encoded_request.h"
#include "common/net/certificate.h"
#include "common/rpc/loop.h"
#include "common/runtime/settings.h"

namespace belfry {

// Serves a MethodTable, and reflection, over gRPC. It owns the loop on which the whole broker runs.
class GrpcServer {
 public:
  GrpcServer();
  ~GrpcServer();

  Loop& loop() { return *loop_; }

  // Binds and starts the loop. `table` must stay as it is until Stop. `certificate` may be null.
  absl::Status Start(const Address& address, const std::shared_ptr<Certificate>& certificate,
                     const MethodTable& table);

  // Ends the streams, and the calls that wait to be read, whose key no longer allows them. Call it
  // on the loop.
  void OnKeysChanged();

  // Ends the calls under way as Unavailable, and stops the loop.
  void Stop();

 private:
  class Service;

  void Await(Service& service, int index, const MethodTable::Method& method);
  void Dispatch(const MethodTable::Method& method, const std::shared_ptr<GrpcCall>& call);
  // For a method that takes one request.
  void ReadRequest(const MethodTable::Method& method, const std::shared_ptr<GrpcCall>& call,
                   ReadScheduler::Done done);
  void Handle(const MethodTable::Method& method, const std::shared_ptr<GrpcCall>& call,
              const std::shared_ptr<const EncodedRequest>& request);

  std::unique_ptr<grpc::ServerBuilder> builder_;
  const MethodTable* table_ = nullptr;
  grpc::ServerCompletionQueue* queue_;
  std::unique_ptr<Loop> loop_;
  std::map<const google::protobuf::ServiceDescriptor*, std::unique_ptr<Service>> services_;
  std::unique_ptr<grpc::Server> server_;
  std::map<void*, std::weak_ptr<GrpcCall>> awaited_;  // By the tag of their end.
  absl::flat_hash_set<GrpcCall*> calls_;              // Begun and not ended.
  // One for each method, so that a flood of publications neither delays nor refuses a Revoke.
  std::map<const MethodTable::Method*, ReadScheduler> reads_;
  bool stopping_ = false;  // For the loop.
  bool stopped_ = false;
  int port_ = 0;
};

}  // namespace belfry
