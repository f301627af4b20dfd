#!/bin/sh
# Installs the Debian or Ubuntu packages that the tests and the lab need, if any are missing and it may.
# With the argument `page`, it adds a browser and Prometheus, which only the exhaustive tests of the gateway's page use.
set -eu

# It is only unpacked, since installing it would start a server on this machine.
unpack_prometheus() (
    [ "${1:-}" = page ] || exit 0
    cd "$(dirname "$0")/../.venv"
    [ ! -d prometheus ] || exit 0
    cd "$(mktemp -d "$PWD/unpacking.XXXXXX")"
    apt-get download -qq prometheus
    dpkg-deb --extract prometheus_*.deb files
    if [ ! -x files/usr/bin/promtool ]; then
        apt-get download -qq promtool
        dpkg-deb --extract promtool_*.deb files
    fi
    mv files/usr/bin ../prometheus
    rm -r "$PWD"
)

command -v apt-get >/dev/null || exit 0
wanted="debian-archive-keyring gcc git iproute2 libc6-dev mmdebstrap openssh-client systemd-container"
python3 -c 'import ensurepip' 2>/dev/null || wanted="$wanted python3-venv"

if [ "${1:-}" = page ]; then
    wanted="$wanted chromium-headless-shell fonts-dejavu-core"
fi

missing=
for package in $wanted; do
    dpkg-query -Wf '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
done
if [ -z "$missing" ]; then
    unpack_prometheus "$@"
    exit 0
fi

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
echo "The lab needs these packages, which will be installed with ${sudo:+sudo }apt-get:$missing"
if ! $sudo true; then
    echo "Without root they were not installed." >&2
    exit 0
fi
$sudo apt-get update -qq || echo "Some package lists could not be updated; trying with those that are here." >&2
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends $missing >/dev/null
unpack_prometheus "$@"
