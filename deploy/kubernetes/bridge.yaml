apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamer-bridge
spec:
  # A second bridge between the same broker and topic would stop the first.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: streamer-bridge}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamer-bridge}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: bridge
          image: streamer
          args: [bridge, "mqtt://mosquitto:1883", "kafka://kafka:9092/plant"]
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/streamer}
      volumes:
        - {name: state, emptyDir: {}}
