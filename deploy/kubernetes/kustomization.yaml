# Three nodes, for Kubernetes 1.28 or later. See docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [odraz.yaml]
configMapGenerator:
  - name: odraz
    files: [server.properties]
images:
  # Set newName to where you have pushed the image.
  - name: odraz
    newTag: 0.1.0
