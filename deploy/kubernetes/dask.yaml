# A Dask cluster that talks TLS alone. It needs two secrets: see docs/deploy.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: lensfinder
data:
  DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /tls/tls.crt
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /tls/tls.crt
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY: /tls/tls.key
  DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /tls/tls.crt
  DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY: /tls/tls.key
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /tls/tls.crt
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY: /tls/tls.key
---
apiVersion: v1
kind: Service
metadata:
  name: lensfinder-scheduler
spec:
  selector: {app: lensfinder, role: scheduler}
  ports:
    - port: 8786
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lensfinder-scheduler
spec:
  replicas: 1
  selector:
    matchLabels: {app: lensfinder, role: scheduler}
  template:
    metadata:
      labels: {app: lensfinder, role: scheduler}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: scheduler
          image: lensfinder:cpu
          command:
            - dask
            - scheduler
            - --protocol=tls
            - --port=8786
            - --dashboard-address=127.0.0.1:8787
          resources:
            requests: {cpu: 1, memory: 2Gi}
          envFrom:
            - configMapRef: {name: lensfinder}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: lensfinder-tls}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lensfinder-worker
spec:
  replicas: 8
  selector:
    matchLabels: {app: lensfinder, role: worker}
  template:
    metadata:
      labels: {app: lensfinder, role: worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: worker
          image: lensfinder:cpu
          command:
            - dask
            - worker
            - tls://lensfinder-scheduler:8786
            - --nthreads=1
            - --memory-limit=0
            - --preload=lensfinder.execution.memory
            - --dashboard-address=127.0.0.1:0
          resources:
            requests: {cpu: 1, memory: 2Gi}
            limits: {memory: 3Gi}
          envFrom:
            - configMapRef: {name: lensfinder}
            - secretRef: {name: lensfinder-storage}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: lensfinder-tls}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lensfinder-gpu-worker
spec:
  replicas: 0
  selector:
    matchLabels: {app: lensfinder, role: gpu-worker}
  template:
    metadata:
      labels: {app: lensfinder, role: gpu-worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: gpu-worker
          image: lensfinder:cuda
          command:
            - dask
            - cuda
            - worker
            - tls://lensfinder-scheduler:8786
            - --resources=GPU=1
            - --nthreads=4
            - --memory-limit=0
            - --preload=lensfinder.execution.memory
            - --dashboard-address=127.0.0.1:0
          resources:
            requests: {cpu: 4, memory: 10Gi}
            limits: {memory: 14Gi, nvidia.com/gpu: 1}
          envFrom:
            - configMapRef: {name: lensfinder}
            - secretRef: {name: lensfinder-storage}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: lensfinder-tls}
