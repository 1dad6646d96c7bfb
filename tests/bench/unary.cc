#include "tests/bench/unary.h"

#include <grpcpp/create_channel.h>
#include <functional>
#include <future>
#include <stdexcept>

#include "belfry/v1/bus.pb.h"
#include "common/base/ids.h"
#include "common/protocol/link_terms.h"
#include "common/rpc/grpc_client.h"
#include "google/protobuf/empty.pb.h"

namespace belfry::bench {

uint64_t CallUntil(const Workload& workload, UnaryWork work, uint32_t at_once, Time end,
                   uint32_t max_calls) {
  Loop loop(std::make_unique<grpc::CompletionQueue>());
  GrpcClient client(loop,
                    grpc::CreateChannel(workload.publish_at, grpc::InsecureChannelCredentials()),
                    workload.api_key);
  uint32_t calls = 0;
  uint32_t lanes = at_once;
  absl::Status failure;
  std::promise<void> finished;
  const std::function<void()> call = [&] {
    if (!failure.ok() || Clock::now() >= end || calls == max_calls)
      return --lanes == 0 ? finished.set_value() : void();
    const auto send = [&](const std::string& path, const google::protobuf::Message& request) {
      ++calls;
      client.Call<google::protobuf::Empty>(path, request, kAnswerTime, [&](const auto& answer) {
        failure.Update(answer.status());
        call();
      });
    };
    if (work == UnaryWork::kLogout) {
      v1::DisconnectRequest logout;
      logout.set_user(RandomUuid());
      logout.set_session(RandomUuid());
      return send("/belfry.v1.Bus/Disconnect", logout);
    }
    v1::PublishRequest request;
    if (work == UnaryWork::kHealthCheck) return send("/grpc.health.v1.Health/Check", request);
    workload.Fill(request, calls);
    send("/belfry.v1.Bus/Publish", request);
  };
  for (uint32_t lane = 0; lane < at_once; ++lane) loop.Post(call);
  loop.Start();
  finished.get_future().wait();
  loop.Stop();
  if (!failure.ok()) throw std::runtime_error(failure.ToString());
  return calls;
}

}  // namespace belfry::bench
