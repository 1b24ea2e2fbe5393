# Edit a copy of this folder, or use it as the base of your own, and run: kubectl apply -k .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kube-system

images:
  - name: gpuward
    newName: gpuward # where you pushed the image that the Containerfile builds
    newTag: 0.2.0

resources:
  - daemonset.yaml
  # With prometheus-operator. A cluster without it refuses this kind.
  # - podmonitor.yaml

patches:
  # On NVIDIA nodes, unless NVIDIA's runtime is their default one.
  # - path: nvidia.yaml

# Its name ends in a hash of its content, so applying a change restarts the pods.
configMapGenerator:
  - name: gpuward
    files:
      - config.toml
