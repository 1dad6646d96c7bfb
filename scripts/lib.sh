# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the repository's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
root=$PWD
build_dir=build

say() { printf '%s\n' "$*" >&2; }

fail() {
  say "$*"
  exit 1
}

has() { command -v "$1" >/dev/null; }

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

update_package_lists() { as_root apt-get update -qq >&2; }

# Installs those of the named Debian packages that are missing.
need_packages() {
  local package missing=()
  has dpkg-query || fail "These scripts install Debian 12 packages. Elsewhere, install: $*"
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "Installing ${missing[*]}"
  update_package_lists
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# Node.js may come from elsewhere than Debian, and then brings its own npm.
need_node() {
  has node || need_packages nodejs
  has npm || need_packages npm
}

need_postgres() { need_packages postgresql-15 util-linux; }

# Installs the npm packages of a folder, unless they already match its lock file.
need_node_modules() {
  need_node
  [[ $1/node_modules/.package-lock.json -nt $1/package-lock.json ]] ||
    npm ci --prefix "$1" --ignore-scripts --no-audit --no-fund --loglevel error >&2
}

# Installs the conda-forge package `$2` in `$1`. Where micromamba is missing it returns 1, and says
# that `$3` is skipped. CI skips nothing.
install_tool() {
  if ! has micromamba; then
    [[ -z ${CI:-} ]] || fail "CI needs micromamba, to install $2."
    say "Skipping $3: it needs $2, and micromamba is not here to install it."
    return 1
  fi
  say "Installing $2"
  micromamba create -y -q -p "$1" --override-channels -c conda-forge "$2" >&2 ||
    fail "Could not install $2."
}

# Puts a conda-forge program on the PATH, or returns 1 as install_tool does. `$2` says what is
# skipped then. `$3` is the package, if its name differs.
want_tool() {
  local prefix=$root/build/tools/$1
  if [[ ! -x $prefix/bin/$1 ]] && ! has "$1"; then
    install_tool "$prefix" "${3:-$1}" "$2" || return 1
  fi
  if [[ -x $prefix/bin/$1 ]]; then
    # Only the program itself, not the copies of common tools that come with it.
    mkdir -p "$root/build/tools/bin"
    ln -sf "$prefix/bin/$1" "$root/build/tools/bin/"
    export PATH=$root/build/tools/bin:$PATH
  fi
}

# Sets $postgres_18 to the folder of PostgreSQL 18's programs. Returns 1 as want_tool does.
want_postgres_18() {
  local prefix=$root/build/tools/postgresql-18
  # For root the server runs as another user, who may be unable to read the checkout.
  ((EUID != 0)) || prefix=/var/cache/belfry/postgresql-18
  postgres_18=$prefix/bin
  [[ -x $postgres_18/postgres ]] || install_tool "$prefix" postgresql=18 "the tests on PostgreSQL 18"
}

# Puts one program of a Debian package on the PATH. Installing the package would start its server.
need_unpacked() {
  local package=$1 path=$2 prefix=$root/build/tools/$1
  if [[ ! -x $prefix/$path ]]; then
    say "Unpacking $package"
    mkdir -p "$prefix" "$root/build/tools/bin"
    update_package_lists
    (cd "$prefix" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$package" >&2 &&
      dpkg-deb -x ./*.deb . && rm ./*.deb)
    ln -sf "$prefix/$path" "$root/build/tools/bin/"
  fi
  export PATH=$root/build/tools/bin:$PATH
}

# Configures $build_dir and builds the named targets. Options that start with -D go to CMake.
build() {
  local word options=() targets=()
  for word in "$@"; do
    if [[ $word == -D* ]]; then options+=("$word"); else targets+=("$word"); fi
  done
  need_packages g++ cmake ninja-build mold pkg-config esbuild \
    libgrpc++-dev libprotobuf-dev protobuf-compiler grpc-proto libabsl-dev \
    libboost1.81-dev libboost-json1.81-dev libboost-url1.81-dev \
    libsimdjson-dev libjose-dev libjansson-dev zlib1g-dev libssl-dev libspdlog-dev libfmt-dev \
    libjemalloc-dev libpq-dev libcurl4-openssl-dev prometheus-cpp-dev libnats-dev libxxhash-dev
  cmake -S . -B "$build_dir" -G Ninja --log-level=WARNING \
    -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=mold "${options[@]}" >/dev/null
  cmake --build "$build_dir" --parallel "$(nproc)" --target "${targets[@]}" >&2
}

build_with_tests() {
  need_packages libgtest-dev libgmock-dev
  build -DBELFRY_TESTS=ON "$@"
}

# Builds in a folder of its own with a sanitizer, address or thread, and moves $build_dir there.
build_sanitized() {
  need_packages clang-19 libclang-rt-19-dev llvm-19
  build_dir=build/$1
  build_with_tests -DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19 \
    -DBELFRY_SANITIZER="$1" "${@:2}"
}

need_test_servers() {
  need_postgres
  need_node_modules tests
  need_unpacked nats-server usr/sbin/nats-server
}

need_test_tools() {
  need_test_servers
  need_packages curl openssl procps pgbouncer chromium-headless-shell fonts-liberation bsdutils \
    dpkg-dev file
  need_packages protobuf-compiler-grpc python3-flask python3-grpcio python3-jwt python3-protobuf \
    python3-psycopg2
  need_node_modules gateway/web
  need_unpacked nginx usr/sbin/nginx
  need_unpacked prometheus usr/bin/promtool
  want_tool helm "the tests of the chart" kubernetes-helm || true
  want_tool kube-apiserver "the tests of the chart" kubernetes-server || true
  want_tool etcd "the tests of the chart" || true
  want_tool docker-compose "the test of the Compose file" || true
  want_tool grpcurl "the tests of the documented grpcurl commands" || true
}

# Lists the end-to-end and browser tests, less those with the given names.
test_files_except() {
  local file
  for file in tests/e2e/*/*.test.js tests/browser/*.test.js; do
    [[ " $* " == *" $(basename "$file" .test.js) "* ]] || echo "$file"
  done
}

run_tests() { node tests/runner/main.js "$@"; }

# Runs the programs of unit tests in the folder `$1`.
run_unit_tests() {
  local program
  for program in common broker gateway; do
    "$1/belfry-$program-tests" --gtest_brief=1 || return
  done
}
