#pragma once

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <new>
#include <string>
#include <string_view>

namespace belfry {

// Returns the 32 bytes of the SHA-256 digest. Comparing the digests of two secrets, rather than the
// secrets, leaks nothing through timing.
inline std::string Sha256(std::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  // OpenSSL's SHA256() looks the algorithm up at each call, which takes longer than hashing a key.
  static const EVP_MD* const algorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  if (EVP_Digest(bytes.data(), bytes.size(), reinterpret_cast<unsigned char*>(digest.data()),
                 nullptr, algorithm, nullptr) != 1) {
    throw std::bad_alloc();
  }
  return digest;
}

}  // namespace belfry
