#!/bin/sh
# Writes tls.crt and tls.key for one Dask cluster. The certificate is its own authority, so the
# cluster admits exactly those who hold the key.
set -eu
folder=${1:?usage: make-certificate.sh FOLDER}
if [ -e "$folder/tls.key" ]; then
    echo "error: $folder/tls.key exists, and a cluster may be using it. Name another folder." >&2
    exit 2
fi
umask 077
mkdir -p "$folder"
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 730 \
    -subj /CN=slid-batch -keyout "$folder/tls.key" -out "$folder/tls.crt"
openssl x509 -in "$folder/tls.crt" -noout -enddate
