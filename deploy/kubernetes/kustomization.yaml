# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Remove bridge.yaml if your producers write to Kafka.
resources: [streamer.yaml, bridge.yaml]

images:
  # Your registry's copy of the image that deploy/Dockerfile builds.
  - {name: streamer, newName: registry.example.com/streamer, newTag: 0.2.0}

configMapGenerator:
  # Its name includes a hash of the file, so a change restarts the workers one by one.
  - name: streamer
    files: [streamer.toml]
