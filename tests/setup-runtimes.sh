# shellcheck shell=bash
# The runtimes that the tests profile. tests/setup.sh reads this file.

: "${cache:?}"

# Unpacked, not installed, so that no service is started.
install_servers() {
    local php
    [ ! -e "$cache/servers/.complete" ] || return 0
    refresh_lists
    php=$(php -r 'echo PHP_MAJOR_VERSION, ".", PHP_MINOR_VERSION;')
    unpack "$cache/servers" haproxy "php$php-fpm"
    touch "$cache/servers/.complete"
}

install_conda_bazels() {
    conda_environment bazel-7 bazel=7
    conda_environment bazel-9 bazel=9
}

install_debian_runtimes() {
    command -v node >/dev/null || want nodejs
    want python3-dbg
    want_first_offered openjdk-17-jdk-headless
    want_first_offered bazel-bootstrap
    [ -e "$cache/servers/.complete" ] || want redis-tools libopentracing-c-wrapper0 libapparmor1 libacl1 libsystemd0
    install_packages lua5.1 lua5.2 lua5.3 lua5.4 liblua5.1-0-dev liblua5.3-dev liblua5.4-dev ruby \
        php-cli libfcgi-bin
    install_servers
    from_npm typescript typescript@5.9.3
    from_npm native-image google-closure-compiler-linux@20261109.0.0
}

install_conda_runtimes() {
    local version
    for version in 3.7 3.8 3.9 3.10 3.11 3.12 3.13 3.14 3.15; do
        conda_environment "python-$version" "python=$version"
    done
    for version in 3.13 3.14; do
        conda_environment "python-${version}t" "python=$version.*=*_cp${version/./}t"
    done
    conda_environment gevent python=3.13 gevent
    conda_environment lua-5.5 lua=5.5
    for version in 2.7 3.2 3.3 3.4 4.0; do
        conda_environment "ruby-$version" "ruby=$version"
    done
    conda_environment php-8.5 php=8.5 libcurl
    for version in 18 22 24 26; do
        conda_environment "nodejs-$version" "nodejs=$version"
    done
    for version in 8 11 21 25; do
        conda_environment "openjdk-$version" "openjdk=$version"
    done
    install_conda_bazels
    conda_environment graalpy graalpy=23.0.0
    conda_environment go-1.26 go-nocgo=1.26
}

# Debian 13's, made to run on its own libraries.
install_php_8_4() (
    local root=$cache/php-8.4 libraries=$cache/php-8.4/usr/lib/x86_64-linux-gnu
    [ ! -e "$root/.complete" ] || return 0
    is_debian || return 0
    install_packages patchelf
    refresh_lists
    use_suite trixie
    unpack_root "$root" php8.4-cli
    mkdir -p "$root/bin"
    patchelf --set-interpreter "$libraries/ld-linux-x86-64.so.2" --force-rpath --set-rpath "$libraries" \
        --output "$root/bin/php" "$root/usr/bin/php8.4"
    chmod +x "$root/bin/php"
    ln -sf "$root"/usr/lib/php/*/opcache.so "$root"
    touch "$root/.complete"
)

install_further_runtimes() {
    local version
    install_php_8_4
    for version in 1.18 1.20 1.21 1.22 1.23 1.24 1.25; do
        conda_environment "go-$version" "go-nocgo=$version"
    done
    conda_environment nodejs-20 nodejs=20
    conda_environment nodejs-25 nodejs=25
    conda_environment dotnet dotnet-sdk
    conda_environment deno deno
    from_npm bun @oven/bun-linux-x64@1.5.0
}

install_peers() {
    install_packages lua5.4 ruby php-cli
    # Beside memray the solver takes an Austin that spins forever on Python 3.11.
    conda_environment austin austin=3.7
    conda_environment memray memray python=3.13
    conda_environment py-spy py-spy
    conda_environment rbspy rbspy
    conda_environment ruby-3.4 ruby=3.4
    conda_environment nodejs-24 nodejs=24
    want_first_offered bazel-bootstrap
    install_conda_bazels
}
