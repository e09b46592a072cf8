#!/usr/bin/env bash
# fetch.sh ARCHITECTURE FOLDER PACKAGE...: unpacks that architecture's builds of these -dev packages, and of their libraries, into a new folder.
# It uses apt's sources with lists of its own, so the system is not changed and needs no second architecture.
set -euo pipefail
architecture=$1 folder=$(realpath -m "$2")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir -p lists/partial root
options=(-qq -o APT::Architecture="$architecture" -o APT::Architectures::="$architecture"
    -o APT::Sandbox::User="$(id -un)" -o Acquire::Languages=none
    -o Dir::State::Lists="$PWD/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$PWD")

apt-get "${options[@]}" update || true # one source may lack the architecture
# The cross compiler brings the C library. A name in angle brackets is a virtual package, which has nothing to download.
mapfile -t libraries < <(apt-cache "${options[@]}" depends "${@:3}" | awk '$1 == "Depends:" && $2 !~ /^(libc6|<)/ { print $2 }')
apt-get "${options[@]}" download "${@:3}" "${libraries[@]}"
for package in *.deb; do
    dpkg-deb --extract "$package" root
done
mkdir -p "$(dirname "$folder")"
mv root "$folder"
