#include "tests/bench/unary.h"

#include <grpcpp/create_channel.h>
#include <functional>
#include <future>
#include <stdexcept>

#include "belfry/v1/bus.pb.h"
#include "common/protocol/link_terms.h"
#include "common/rpc/grpc_client.h"
#include "google/protobuf/empty.pb.h"

namespace belfry::bench {

uint64_t CallUntil(const Workload& workload, bool publish, uint32_t at_once, Time end) {
  Loop loop(std::make_unique<grpc::CompletionQueue>());
  GrpcClient client(loop,
                    grpc::CreateChannel(workload.publish_at, grpc::InsecureChannelCredentials()),
                    workload.api_key);
  const std::string path = publish ? "/belfry.v1.Bus/Publish" : "/grpc.health.v1.Health/Check";
  uint32_t calls = 0;
  uint32_t lanes = at_once;
  absl::Status failure;
  std::promise<void> finished;
  const std::function<void()> call = [&] {
    if (!failure.ok() || Clock::now() >= end) return --lanes == 0 ? finished.set_value() : void();
    v1::PublishRequest request;
    if (publish) workload.Fill(request, calls);
    ++calls;
    client.Call<google::protobuf::Empty>(path, request, kAnswerTime, [&](const auto& answer) {
      failure.Update(answer.status());
      call();
    });
  };
  for (uint32_t lane = 0; lane < at_once; ++lane) loop.Post(call);
  loop.Start();
  finished.get_future().wait();
  loop.Stop();
  if (!failure.ok()) throw std::runtime_error(failure.ToString());
  return calls;
}

}  // namespace belfry::bench
