# Dask's configuration in the containers of Compose and Kubernetes, which name it in DASK_CONFIG.
distributed:
  comm:
    # Whoever reaches a Dask port can run code. With this, none opens without TLS.
    require-encryption: true
    tls:
      ca-file: /run/secrets/slid/tls.crt
      scheduler: &identity
        cert: /run/secrets/slid/tls.crt
        key: /run/secrets/slid/tls.key
      worker: *identity
      client: *identity
  scheduler:
    # slid-batch finds the file that kills a worker by itself; more tries would only kill more.
    allowed-failures: 1
  worker:
    profile:
      enabled: false
