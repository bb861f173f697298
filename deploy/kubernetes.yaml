# A Dask cluster and a nightly job. It needs the secret slid-tls, and two claims that every node
# can mount at once: slid-corpus and slid-out. Replace `image` with the name that you pushed.
apiVersion: v1
kind: Service
metadata:
  name: slid-scheduler
spec:
  selector: {app: slid, role: scheduler}
  ports:
    - {name: tls, port: 8786}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: slid
spec:
  podSelector:
    matchLabels: {app: slid}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: slid}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: slid-scheduler
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: slid, role: scheduler}
  template:
    metadata:
      labels: {app: slid, role: scheduler}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: slid-batch
          command: [dask, scheduler, --protocol=tls, --host=0.0.0.0, --port=8786,
                    "--dashboard-address=127.0.0.1:8787"]
          env:
            - {name: DASK_CONFIG, value: /opt/slid/deploy/dask.yaml}
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /run/secrets/slid, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: tls, secret: {secretName: slid-tls}}
        - {name: scratch, emptyDir: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: slid-worker
spec:
  replicas: 8
  selector:
    matchLabels: {app: slid, role: worker}
  template:
    metadata:
      labels: {app: slid, role: worker}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: slid-batch
          command: [dask, worker, "tls://slid-scheduler:8786", --nthreads=1, --memory-limit=4GB,
                    --no-dashboard, "--dashboard-address=127.0.0.1:0"]
          env:
            - {name: DASK_CONFIG, value: /opt/slid/deploy/dask.yaml}
          resources:
            requests: {cpu: 1, memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /run/secrets/slid, readOnly: true}
            - {name: scratch, mountPath: /tmp}
            - {name: corpus, mountPath: /corpus, readOnly: true}
            - {name: out, mountPath: /out}
      volumes:
        - {name: tls, secret: {secretName: slid-tls}}
        - {name: scratch, emptyDir: {}}
        - {name: corpus, persistentVolumeClaim: {claimName: slid-corpus, readOnly: true}}
        - {name: out, persistentVolumeClaim: {claimName: slid-out}}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: slid-nightly
spec:
  schedule: "30 0 * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 7200
  jobTemplate:
    spec:
      # A second try goes on where the first stopped. Exit statuses 1 and 2 are for people to see.
      backoffLimit: 2
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: {operator: In, values: [1, 2]}
      activeDeadlineSeconds: 28800
      template:
        metadata:
          labels: {app: slid, role: job}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: job
              image: slid-batch
              command: [python, /opt/slid/jobs/nightly.py, /corpus, /out,
                        "--scheduler=tls://slid-scheduler:8786"]
              env:
                - {name: DASK_CONFIG, value: /opt/slid/deploy/dask.yaml}
              resources:
                requests: {cpu: 500m, memory: 4Gi}
                limits: {memory: 4Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: tls, mountPath: /run/secrets/slid, readOnly: true}
                - {name: scratch, mountPath: /tmp}
                - {name: corpus, mountPath: /corpus, readOnly: true}
                - {name: out, mountPath: /out}
          volumes:
            - {name: tls, secret: {secretName: slid-tls}}
            - {name: scratch, emptyDir: {}}
            - {name: corpus, persistentVolumeClaim: {claimName: slid-corpus, readOnly: true}}
            - {name: out, persistentVolumeClaim: {claimName: slid-out}}
