# shellcheck shell=bash
# What the tests need to build for arm64 and to boot it. tests/setup.sh reads this file.

: "${cache:?}" "${debian_12?}"

# use_arm64 SUITE: points apt at Debian's packages for arm64. Its lists are kept apart, and it takes
# nothing to be installed. Call it in a subshell.
use_arm64() {
    local state=$cache/apt-arm64${1:+-$1}
    [ -z "$1" ] || use_suite "$1"
    mkdir -p "$state/lists/partial" "$state/archives/partial"
    suite_options+=(-o "Dir::State::lists=$state/lists" -o "Dir::Cache=$state" -o Dir::State::status=/dev/null
        -o APT::Architecture=arm64 -o APT::Architectures=arm64)
    apt-get "${suite_options[@]}" update -qq
}

# arm64_root NAME SUITE PACKAGE...: the suite may be empty.
arm64_root() (
    [ ! -e "$cache/$1/.complete" ] || return 0
    refresh_lists
    use_arm64 "$2"
    unpack_root "$cache/$1" "${@:3}"
    touch "$cache/$1/.complete"
)

# arm64_kernel NAME FLAVOUR: the name starts with its series.
arm64_kernel() (
    local image=$cache/kernels/arm64-$1 series=${1%-*} scratch
    [ ! -e "$image" ] || return 0
    refresh_lists
    use_arm64 "$debian_12"
    scratch=$(mktemp -d)
    unpack "$scratch" "$(apt-cache "${suite_options[@]}" pkgnames "linux-image-$series" |
        grep -x "linux-image-${series}[.+].*-$2" | sort -V | tail -n 1)"
    install -D -m 644 "$scratch"/boot/vmlinuz* "$image"
    rm -rf "$scratch"
)

for_arm64() {
    want lld binutils-aarch64-linux-gnu
    arm64_root arm64-libraries "$debian_12" libc6-dev libgcc-12-dev libstdc++-12-dev libbpf-dev libelf-dev libdw-dev \
        zlib1g-dev liblzma-dev libbz2-dev libdeflate-dev libzstd-dev libiberty-dev libncurses-dev \
        libjansson-dev libevent-dev systemtap-sdt-dev
}

arm64_guests() {
    is_debian || return 0
    for_arm64
    want qemu-system-arm
    arm64_kernel 6.1 cloud-arm64
    arm64_root arm64-programs "$debian_12" busybox-static python3.11 lua5.4
}

further_arm64_guests() {
    is_debian || return 0
    arm64_kernel 6.12 cloud-arm64
    arm64_kernel 6.12-16k arm64-16k
    arm64_root arm64-runtimes "$debian_12" busybox-static ruby php8.2-cli nodejs openjdk-17-jre-headless
    arm64_root arm64-trixie trixie busybox-static python3.13 ruby php8.4-cli nodejs openjdk-21-jre-headless \
        openjdk-25-jre-headless
}
