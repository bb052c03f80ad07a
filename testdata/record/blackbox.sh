#!/bin/sh
# Records a black box that ends in a panic: OUT/found as the process left it, and OUT/judged
# as the next start does. Namespaces keep the machine's name, paths and cgroup out of them.
#
#   go build -C e2e -trimpath -o "$PWD/mortal" ./deaths/mortal
#   unshare -rumC testdata/record/blackbox.sh ./mortal OUT
set -eu
hostname example
mount -t tmpfs none /srv
mount -t tmpfs none /dev/shm
cp "$1" /srv/shop
mkdir "$2/judged"
export DIAG_BLACKBOX="$2/judged"
sleep 6 | /srv/shop >/srv/address 2>/dev/null &
until [ -s /srv/address ]; do sleep 0.1; done
url=http://$(cat /srv/address)
curl -s "$url/ok" "$url/slow-leak" "$url/wait" &
sleep 3
curl -s -H 'traceparent: 00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01' "$url/panic" || true
sleep 1
cp -r "$2/judged" "$2/found"
/srv/shop </dev/null
