#include "tests/bench/workload.h"

#include <openssl/hmac.h>
#include <algorithm>
#include <ctime>
#include <numeric>
#include <random>

#include "absl/strings/escaping.h"

namespace belfry::bench {

std::vector<std::vector<uint32_t>> Workload::Holdings() const {
  std::mt19937 random(topics);
  std::vector<uint32_t> deck(topics);
  std::iota(deck.begin(), deck.end(), 0);
  std::vector<std::vector<uint32_t>> holdings;
  while (holdings.size() < sockets()) {
    if (topics_per_socket > 1) std::ranges::shuffle(deck, random);
    for (auto next = deck.begin(); next != deck.end(); next += topics_per_socket) {
      std::ranges::sort(holdings.emplace_back(next, next + topics_per_socket));
    }
  }
  return holdings;
}

std::string Workload::Authorization(uint32_t user) const {
  // As long as a UUID.
  const std::string claims = fmt::format(R"({{"sub":"{:_<24}{:012}","role":"admin","exp":{}}})",
                                         name, user, std::time(nullptr) + 3600);
  const std::string text =
      absl::WebSafeBase64Escape(R"({"alg":"HS256"})") + "." + absl::WebSafeBase64Escape(claims);
  std::string signature(32, '\0');
  HMAC(EVP_sha256(), jwt_secret.data(), static_cast<int>(jwt_secret.size()),
       reinterpret_cast<const unsigned char*>(text.data()), text.size(),
       reinterpret_cast<unsigned char*>(signature.data()), nullptr);
  return fmt::format("Authorization: Bearer {}.{}\r\n", text, absl::WebSafeBase64Escape(signature));
}

}  // namespace belfry::bench
