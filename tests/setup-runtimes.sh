# shellcheck shell=bash
# The runtimes that the tests profile. tests/setup.sh reads this file.

install_runtimes() {
    local version
    install_first_offered python3.11-dbg
    install_first_offered openjdk-17-jdk-headless
    for version in 3.7 3.8 3.9 3.10 3.11 3.12 3.13 3.14 3.15; do
        conda_environment "python-$version" "python=$version"
    done
    for version in 3.13 3.14; do
        conda_environment "python-${version}t" "python=$version.*=*_cp${version/./}t"
    done
}

install_peers() {
    conda_environment peers austin py-spy memray
}
