// One program for all targets. BELFRY_FUZZ names the one to run.

#include <spdlog/spdlog.h>

#include <map>

#include "google/protobuf/stubs/logging.h"
#include "tests/fuzz/fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace belfry::fuzz;  // NOLINT(google-build-using-namespace)
  static const auto target = [] {
    spdlog::set_level(spdlog::level::off);
    google::protobuf::SetLogHandler(nullptr);
    const std::map<std::string_view, void (*)(std::string_view)> targets{
        {"topics", Topics}, {"session", SessionText}, {"binary", BinaryFrames},
        {"tokens", Tokens}, {"query", Query},         {"link", LinkMessages}};
    const char* name = std::getenv("BELFRY_FUZZ");  // NOLINT(concurrency-mt-unsafe)
    Require(name != nullptr && targets.contains(name), "BELFRY_FUZZ names a target");
    return targets.at(name);
  }();
  target({reinterpret_cast<const char*>(data), size});
  return 0;
}
