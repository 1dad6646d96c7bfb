// Throwaway certificate authorities.

import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { scratch } from "./files.js";

/** `cert` and `key` are PEM, and `certFile` and `keyFile` where that is. */
function create(name, days, ...flags) {
  const [certFile, keyFile] = [join(scratch, randomUUID()), join(scratch, randomUUID())];
  const request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256".split(" ");
  const names = [
    "-subj",
    `/CN=${name}`,
    "-days",
    String(days),
    "-out",
    certFile,
    "-keyout",
    keyFile,
  ];
  execFileSync("openssl", [...request, ...names, ...flags], { stdio: "pipe" });
  return { certFile, keyFile, cert: readFileSync(certFile), key: readFileSync(keyFile) };
}

export function newAuthority() {
  const authority = create(randomUUID(), 30);
  /** For either end, on loopback. */
  authority.issue = ({ name = "leaf", days = 10, address = "127.0.0.1" } = {}) => {
    const leaf = create(
      name,
      days,
      ...["-CA", authority.certFile, "-CAkey", authority.keyFile],
      ...["-addext", "basicConstraints=CA:FALSE"],
      ...["-addext", `subjectAltName=DNS:localhost,IP:${address}`],
    );
    return { ...leaf, settings: { TLS_CERT_FILE: leaf.certFile, TLS_KEY_FILE: leaf.keyFile } };
  };
  return authority;
}
