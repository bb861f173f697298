# A scheduler, workers and a job on one host. No port is published.
#   export CORPUS=/data/calls OUT=/data/results TLS=~/slid-tls RUN_AS=$(id -u):$(id -g)
#   docker compose --file deploy/compose.yaml run --rm job
name: slid

x-container: &container
  image: slid-batch
  pull_policy: never
  user: ${RUN_AS:?set RUN_AS to the uid and gid that own OUT and TLS}
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    DASK_CONFIG: /opt/slid/deploy/dask.yaml
  # A missing folder is an error here, where Docker would make an empty one.
  volumes:
    - type: bind
      source: ${CORPUS:?set CORPUS to the folder of recordings}
      target: /corpus
      read_only: true
      bind: {create_host_path: false}
    - type: bind
      source: ${OUT:?set OUT to the folder for results}
      target: /out
      bind: {create_host_path: false}
    - type: bind
      source: ${TLS:?set TLS to the folder that make-certificate.sh wrote}
      target: /run/secrets/slid
      read_only: true
      bind: {create_host_path: false}
    # On disk, not in memory: long recordings are spooled here.
    - type: volume
      target: /tmp

services:
  scheduler:
    <<: *container
    command: >-
      dask scheduler --protocol tls --host 0.0.0.0 --port 8786
      --dashboard-address 127.0.0.1:8787
    restart: unless-stopped
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from http.client import HTTPConnection as C; C("127.0.0.1:8787").connect()
      interval: 5s
      retries: 12

  worker:
    <<: *container
    command: >-
      dask worker tls://scheduler:8786 --nthreads 1 --memory-limit 4GB
      --no-dashboard --dashboard-address 127.0.0.1:0
    restart: unless-stopped
    deploy:
      replicas: ${WORKERS:-2}
    depends_on:
      scheduler: {condition: service_healthy}

  job:
    <<: *container
    command: slid run /corpus /out --scheduler tls://scheduler:8786
    profiles: [job]
    stop_grace_period: 1m
    depends_on: [worker]
