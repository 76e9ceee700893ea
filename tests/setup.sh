#!/usr/bin/env bash
# Installs what is missing for the given jobs: build, package, arm64, test, matrix, bench, lint.
# For Debian and Ubuntu.
# What a machine cannot get for the tests is left out, and those tests are then skipped.
set -euo pipefail

cache=${TRACER_TEST_CACHE:-/var/cache/tracer-tests}
lists_are_fresh=
suite_options=()
wanted=()
# For use_suite. Empty where that is this machine's own suite, whose lists have its updates too.
debian_12=bookworm
! grep -qs '^VERSION_CODENAME=bookworm' /etc/os-release || debian_12=

is_debian() {
    grep -qs '^ID=debian' /etc/os-release
}

refresh_lists() {
    if [ "$(id -u)" != 0 ]; then
        echo "setup: installing packages takes root; run make with sudo" >&2
        exit 1
    fi
    [ -n "$lists_are_fresh" ] || apt-get update -qq
    lists_are_fresh=yes
}

is_installed() {
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]
}

is_offered() {
    [[ $(apt-cache policy "$1") =~ Candidate:\ [0-9] ]]
}

# Each run of apt takes seconds, so packages are collected for the next install_packages.
want() {
    wanted+=("$@")
}

install_packages() {
    local package missing=()
    for package in "${wanted[@]}" "$@"; do
        is_installed "$package" || missing+=("$package")
    done
    wanted=()
    [ ${#missing[@]} != 0 ] || return 0
    echo "setup: installing ${missing[*]}"
    refresh_lists
    DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" \
        >/dev/null
}

# The first of these that the distribution has, if any.
want_first_offered() {
    local package
    for package in "$@"; do
        ! is_installed "$package" || return 0
    done
    refresh_lists
    for package in "$@"; do
        if is_offered "$package"; then
            want "$package"
            return
        fi
    done
}

install_micromamba() {
    command -v micromamba >/dev/null || want_first_offered micromamba
    install_packages
}

# conda_environment NAME SPEC...
conda_environment() {
    local prefix=$cache/$1 said
    shift
    [ ! -e "$prefix/.complete" ] || return 0
    if ! command -v micromamba >/dev/null; then
        echo "setup: no micromamba on PATH, so no $*"
        return
    fi
    echo "setup: installing $* from conda-forge"
    rm -rf "$prefix"
    if ! said=$(MAMBA_ADD_PIP_AS_PYTHON_DEPENDENCY=false micromamba create -y --no-pyc \
        -p "$prefix" -c conda-forge "$@" 2>&1); then
        echo "$said" >&2
        exit 1
    fi
    touch "$prefix/.complete"
}

# unpack FOLDER PACKAGE...
unpack() {
    local folder=$1 downloads file
    shift
    echo "setup: fetching $*"
    downloads=$(mktemp -d)
    chown _apt "$downloads"
    (cd "$downloads" && apt-get "${suite_options[@]}" download -qq "$@")
    mkdir -p "$folder"
    for file in "$downloads"/*.deb; do
        dpkg -x "$file" "$folder"
        dpkg-deb --info "$file" shlibs >>"$folder/shlibs" 2>/dev/null || true
    done
    rm -rf "$downloads"
}

# unpack_root FOLDER PACKAGE...: those and all that they need. Call use_suite or use_arm64 first.
unpack_root() {
    local root=$1 packages link
    mapfile -t packages < <(apt-get "${suite_options[@]}" install -s --no-install-recommends "${@:2}" |
        awk '$1 == "Inst" { print $2 }')
    unpack "$root" "${packages[@]}" | cut -c 1-100
    # The linker would follow an absolute link out of the root.
    find "$root/usr/lib" -lname '/lib/*' | while read -r link; do
        ln -sfr "$root$(readlink "$link")" "$link"
    done
}

# use_suite SUITE: points apt at another suite of this machine's Debian mirror. Its lists are kept
# apart, so nothing can be installed from it by accident. Call it in a subshell.
use_suite() {
    local state=$cache/apt-$1 mirror
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
    [ -n "$mirror" ] || return 0
    mkdir -p "$state/lists/partial" "$state/sources"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" \
        >"$state/sources/$1.list"
    suite_options=(-o "Dir::State::lists=$state/lists" -o "Dir::Cache=$state" -o Dir::State::status=/dev/null
        -o Dir::Etc::sourcelist=/dev/null -o "Dir::Etc::sourceparts=$state/sources")
    apt-get "${suite_options[@]}" update -qq
}

# guest_kernel SERIES [SUITE]: Debian's newest cloud kernel of that series, unpacked, not installed.
guest_kernel() (
    local image=$cache/kernels/vmlinuz-$1 release scratch packages
    [ ! -e "$image.overlay.ko" ] || return 0
    refresh_lists
    [ -z "${2:-}" ] || use_suite "$2"
    release=$(apt-cache "${suite_options[@]}" pkgnames "linux-image-$1" |
        sed -n "s/^linux-image-\($1[.+].*-cloud-amd64\)$/\1/p" | sort -V | tail -n 1)
    if [ -z "$release" ]; then
        echo "setup: this distribution has no Linux $1 to test under"
        return
    fi
    # Newer kernels come as a package for the image and one for the modules.
    mapfile -t packages < <(apt-cache "${suite_options[@]}" pkgnames linux- |
        grep -xF -e "linux-image-$release" -e "linux-binary-$release" -e "linux-modules-$release")
    scratch=$(mktemp -d)
    unpack "$scratch" "${packages[@]}"
    install -D -m 644 "$(find "$scratch" -type f -name 'vmlinuz*' -print -quit)" "$image"
    xz -dcf "$(find "$scratch" -name 'overlay.ko*')" >"$image.overlay.ko"
    rm -rf "$scratch"
)

# They run in the guests only, so that no daemon is started here.
guest_engines() {
    [ ! -e "$cache/engines/.complete" ] || return 0
    refresh_lists
    if ! is_offered podman; then
        echo "setup: this distribution has no Podman to test with"
        return
    fi
    install_packages libyajl2 libgpgme11 libsubid4 libdevmapper1.02.1 libglib2.0-0 libseccomp2
    unpack "$cache/engines" docker.io containerd runc podman conmon crun
    touch "$cache/engines/.complete"
}

# from_npm NAME PACKAGE...
from_npm() {
    [ ! -e "$cache/$1/.complete" ] || return 0
    command -v npm >/dev/null || install_packages npm
    echo "setup: installing ${*:2} from npm"
    npm install --silent --ignore-scripts --no-audit --prefix "$cache/$1" "${@:2}"
    touch "$cache/$1/.complete"
}

# Unpacked, so that no service starts.
prometheus() {
    [ ! -e "$cache/prometheus/.complete" ] || return 0
    refresh_lists
    unpack "$cache/prometheus" prometheus
    # From Debian 13 it is a package of its own.
    ! is_offered promtool || unpack "$cache/prometheus" promtool
    touch "$cache/prometheus/.complete"
}

# shellcheck source=tests/setup-runtimes.sh
. "$(dirname "$0")/setup-runtimes.sh"
# shellcheck source=tests/setup-arm64.sh
. "$(dirname "$0")/setup-arm64.sh"

for_build() {
    want make gcc libc6-dev clang libbpf-dev libelf-dev libdw-dev zlib1g-dev liblzma-dev \
        libdeflate-dev libzstd-dev libiberty-dev libzydis-dev libncurses-dev libjansson-dev libevent-dev python3
    want_first_offered bpftool linux-tools-generic
}

for_package() {
    want dpkg-dev binutils libbz2-dev
}

for_test() {
    local from_conda
    install_micromamba
    { install_conda_runtimes; conda_environment py-spy py-spy; } &
    from_conda=$!
    want g++ gcc-multilib lld musl-tools dwz libc6-dbg libcmocka-dev python3-pytest \
        python3-pytest-xdist python3-selenium golang-go golang-github-google-pprof-dev sqlite3 xz-utils tmux \
        systemtap-sdt-dev tcl8.6 perl qemu-system-x86 busybox-static cpio fonts-dejavu-core \
        libjemalloc-dev libgoogle-perftools-dev gunicorn python3-flask postgresql git groff-base zsh \
        iproute2 systemd sudo ccache debuginfod elfutils cython3 python3-dev libgmp-dev libssl-dev \
        openssl ffmpeg python3-numpy libopenblas0-pthread erlang-base mksh python3-gevent \
        python3-uvloop python3-fastapi python3-uvicorn
    want_first_offered bolt-16 bolt-19
    want_first_offered chromium-driver
    want_first_offered libclang-rt-dev
    want_first_offered linux-perf linux-tools-generic
    rustc --version >/dev/null 2>&1 || want rustc
    install_debian_runtimes
    guest_kernel 6.1 "$debian_12"
    guest_kernel 6.12
    arm64_guests
    guest_kernel 7.3 trixie-backports
    from_npm speedscope speedscope@1.25.0
    prometheus
    wait "$from_conda"
}

for_matrix() {
    install_micromamba
    want_first_offered clang-19
    want luajit python3-yaml
    guest_engines
    guest_kernel 5.10 bullseye
    conda_environment kubernetes kubernetes-node=1.34
    install_further_runtimes
    further_arm64_guests
}

for_bench() {
    want golang-go golang-github-google-pprof-dev busybox-static \
        python3-pytest bpftrace systemtap-sdt-dev heaptrack python3-selenium
    want_first_offered chromium-driver
    want_first_offered linux-perf linux-tools-generic
    install_micromamba
    want qemu-system-x86 cpio perl lua5.4 ruby php-cli
    command -v node >/dev/null || want nodejs
    guest_kernel 6.12
    install_peers
    prometheus
}

for_lint() {
    want clang-format clang-tidy flake8 shellcheck libcmocka-dev systemtap-sdt-dev liblua5.4-dev ccache
    want_first_offered libclang-rt-dev
    want_first_offered openjdk-17-jdk-headless
    from_npm eslint eslint@9.39.1 @eslint/js@9.39.1 globals@16.5.0
}

if ! command -v apt-get >/dev/null; then
    echo "setup: this is not Debian or Ubuntu; install by hand what tests/setup.sh lists" >&2
    exit 0
fi
for job in "$@"; do
    "for_$job"
done
install_packages
