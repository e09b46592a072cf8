#!/bin/sh
# archive.sh FOLDER: writes railhead-VERSION.tar.gz there, of the files that git tracks as they are now, and prints its path.
set -eu
folder=$(realpath "$1")
cd "$(dirname "$0")/.."
name=railhead-$(sed -n 's/^#define RH_VERSION "\(.*\)"/\1/p' include/railhead.h)
time=$(git log -1 --format=%ct)
git ls-files -z | tar --create --file "$folder/$name.tar" --null --files-from - --transform "s|^|$name/|S" \
    --owner 0 --group 0 --numeric-owner --mode u=rwX,go=rX --mtime "@$time"
gzip -9nf "$folder/$name.tar"
echo "$folder/$name.tar.gz"
