#!/usr/bin/env bash
# deb.sh FOLDER VERSION PACKAGE: makes a package of what `make install` put in FOLDER/root.
set -euo pipefail
umask 022

version=$2
package=$(realpath -m "$3")
cd "$1"

strip root/usr/bin/tracer
gzip -9n root/usr/share/man/man1/tracer.1

# dpkg-shlibdeps wants to be in a source package.
mkdir debian root/DEBIAN
touch debian/control
depends=$(dpkg-shlibdeps -O root/usr/bin/tracer)

cat >root/DEBIAN/control <<END
Package: tracer
Version: $version
Architecture: amd64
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
