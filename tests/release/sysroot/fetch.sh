#!/usr/bin/env bash
# fetch.sh FOLDER PACKAGE...: unpacks the s390x builds of these -dev packages, and of their libraries, into a new folder.
# It uses apt's sources with lists of its own, so the system is not changed and needs no second architecture.
set -euo pipefail
folder=$(realpath -m "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir -p lists/partial root
options=(-qq -o APT::Architecture=s390x -o APT::Architectures::=s390x -o APT::Sandbox::User="$(id -un)" -o Acquire::Languages=none
    -o Dir::State::Lists="$PWD/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$PWD")

apt-get "${options[@]}" update || true # one source may lack the architecture
mapfile -t libraries < <(apt-cache "${options[@]}" depends "${@:2}" | awk '$1 == "Depends:" && $2 !~ /^libc6/ { print $2 }')
apt-get "${options[@]}" download "${@:2}" "${libraries[@]}"
for package in *.deb; do
    dpkg-deb --extract "$package" root
done
mkdir -p "$(dirname "$folder")"
mv root "$folder"
