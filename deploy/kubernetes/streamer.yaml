apiVersion: v1
kind: Service
metadata:
  name: streamer
  labels: {app.kubernetes.io/name: streamer}
spec:
  clusterIP: None
  # A worker whose broker is down is not ready, and that is when its metrics matter most.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: streamer}
  ports:
    - {name: http, port: 9742}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamer
spec:
  # Up to the number of partitions. More are standbys.
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: streamer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamer}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: streamer
          image: streamer
          args: [run, --config, /etc/streamer/streamer.toml]
          env:
            - {name: TMPDIR, value: /tmp}
          ports:
            - {name: http, containerPort: 9742}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            # The budget for models follows from the memory limit.
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/streamer, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: streamer}}
        # It holds a copy of the owned partitions' state, which may be lost at any time.
        - {name: tmp, emptyDir: {}}
