#!/bin/sh
# Makes a certificate authority for one cluster, a certificate for each role, and the Dask settings for them.
set -eu

if [ $# -lt 1 ] || [ $# -gt 2 ]; then
    echo "usage: $0 NEW-FOLDER [DAYS]" >&2
    exit 2
fi
days=${2:-365}

umask 077
mkdir -- "$1" # fails if it exists, so that keys in use are never replaced
cd -- "$1"

certify() {
    name=$1
    shift
    openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out "$name.key"
    openssl req -config /dev/null -x509 -days "$days" -subj "/CN=bgs $name" \
        -key "$name.key" -out "$name.pem" "$@"
}

certify ca -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign
for role in scheduler worker client; do
    # No host is named: Dask checks the authority alone. Each role both calls and answers.
    certify "$role" -CA ca.pem -CAkey ca.key -addext basicConstraints=critical,CA:FALSE
done
rm ca.key # so nothing else can ever be signed

folder=$(pwd | sed "s/'/''/g")
cat >tls.yaml <<EOF
distributed:
  comm:
    tls:
      min-version: 1.3
      ca-file: '$folder/ca.pem'
      scheduler: {cert: '$folder/scheduler.pem', key: '$folder/scheduler.key'}
      worker: {cert: '$folder/worker.pem', key: '$folder/worker.key'}
      client: {cert: '$folder/client.pem', key: '$folder/client.key'}
  dashboard:
    link: 'http://127.0.0.1:{port}/status' # on the scheduler's machine, or through a tunnel to it
EOF

echo "Give a launcher --tls $PWD, and run bgs with DASK_CONFIG=$PWD/tls.yaml"
