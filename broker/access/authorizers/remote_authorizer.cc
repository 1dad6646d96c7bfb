#include "broker/access/authorizers/remote_authorizer.h"

#include <fmt/format.h>
#include <utility>
#include <vector>

#include "belfry/v1/access.pb.h"
#include "broker/hooks/hook.h"
#include "common/base/json.h"

namespace belfry {
namespace {

struct AuthorizerFormat {
  using Question = belfry::Question;
  using Answer = Permission;
  using Request = v1::CheckBatchRequest;
  using Response = v1::CheckBatchResponse;

  static constexpr auto kName = "the authorizer";
  static constexpr auto kMethod = "/belfry.v1.Authorizer/CheckBatch";
  static constexpr auto kList = "checks";
  static constexpr auto kResultShape = "{read: bool, write: bool}";

  static void Add(const Question& question, Request& request) {
    v1::CheckRequest& check = *request.add_checks();
    check.set_user(question.user);
    check.set_resource(question.resource);
  }

  static Permission Read(const v1::CheckResponse& result) {
    return Permission::Lasting(result.read(), result.write());
  }

  static std::string ToJson(const Question& question) {
    return fmt::format(R"({{"user":{},"resource":{}}})", Quoted(question.user),
                       Quoted(question.resource));
  }

  // Protobuf's JSON leaves false out.
  static Permission Read(simdjson::ondemand::object result) {
    bool read = false;
    bool write = false;
    for (simdjson::ondemand::field field : result) {
      const std::string_view name = field.unescaped_key();
      if (name == "read") read = field.value().get_bool();
      if (name == "write") write = field.value().get_bool();
    }
    return Permission::Lasting(read, write);
  }
};

class RemoteAuthorizer final : public Authorizer {
 public:
  RemoteAuthorizer(const HookSettings& settings, Loop& loop) : hook_(settings, loop) {}

  void Check(std::vector<Question> questions, Done done) override {
    hook_.Ask(std::move(questions)).Then(std::move(done));
  }

  bool changes_are_seen() const override { return false; }

 private:
  Hook<AuthorizerFormat> hook_;
};

}  // namespace

std::unique_ptr<Authorizer> NewRemoteAuthorizer(const HookSettings& settings, Loop& loop) {
  return std::make_unique<RemoteAuthorizer>(settings, loop);
}

}  // namespace belfry
