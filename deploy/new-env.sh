#!/bin/sh
# Usage: new-env.sh [FILE]
# Writes fresh secrets for Compose or Kubernetes to a file that only you can read: by default, .env beside compose.yaml.
set -eu
file=${1:-$(dirname "$0")/../.env}
if [ -e "$file" ] || [ -L "$file" ]; then
    echo "$file exists, and was left as it is: a database that is already set up still expects its password." >&2
    exit 1
fi

lines=
for name in AEGIS_TOKEN POSTGRES_PASSWORD NATS_ROUTE_PASSWORD NATS_PASSWORD_ADMIN NATS_PASSWORD_GATEWAY \
    NATS_PASSWORD_ORACLE NATS_PASSWORD_KNOWLEDGE NATS_PASSWORD_RED NATS_PASSWORD_SANDBOX NATS_PASSWORD_BLUE \
    NATS_PASSWORD_EVOLVER NATS_PASSWORD_VERIFIER NATS_PASSWORD_ATTESTOR NATS_PASSWORD_FLEET; do
    digits=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')
    [ ${#digits} -eq 48 ] || { echo "Could not read /dev/urandom with od." >&2; exit 1; }
    # Safe in a URL, and starts with a letter because NATS would read a leading digit as a number.
    lines="$lines $name=s$digits"
done

umask 077
set -C
# shellcheck disable=SC2086
printf '%s\n' $lines >"$file"
echo "Wrote $(realpath "$file")."
