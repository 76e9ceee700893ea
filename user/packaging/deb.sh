#!/usr/bin/env bash
# deb.sh FOLDER VERSION PACKAGE ARCH [SYSROOT]: makes a package of what `make install` put in
# FOLDER/root. A cross build has its libraries in SYSROOT.
set -euo pipefail
umask 022

version=$2
package=$(realpath -m "$3")
architecture=${package%.deb}
architecture=${architecture##*_}
sysroot=${5:-}
cd "$1"

"$4-linux-gnu-strip" root/usr/bin/tracer
gzip -9n root/usr/share/man/man1/tracer.1

# dpkg-shlibdeps wants to be in a source package.
mkdir debian root/DEBIAN
touch debian/control
if [ -z "$sysroot" ]; then
    depends=$(dpkg-shlibdeps -O root/usr/bin/tracer)
else
    # No package of those is installed, so each library is looked up in their own lists.
    for library in $(objdump -p root/usr/bin/tracer | awk '$1 == "NEEDED" { print $2 }'); do
        grep -hE "^${library%%.so*} ${library##*.so.} " "$sysroot"/shlibs | cut -d ' ' -f 3-
    done >depends
    depends=$(sort -u depends | paste -sd , | sed 's/,/, /g')
fi

cat >root/DEBIAN/control <<END
Package: tracer
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-The tracer authors}${DEBEMAIL:+ <$DEBEMAIL>}
Installed-Size: $(du -sk --apparent-size root/usr | cut -f1)
Depends: ${depends#shlibs:Depends=}
Section: devel
Priority: optional
Description: eBPF profiler for native and script code
 Attaches to a running, unmodified program, and says which script or native
 function uses the CPU and the memory. Writes pprof files and flame graphs.
END
(cd root && find usr -type f | LC_ALL=C sort | xargs md5sum) >root/DEBIAN/md5sums
find root -type d -exec chmod u=rwx,go=rx,g-s {} +
dpkg-deb --root-owner-group --build root "$package"
