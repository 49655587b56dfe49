# Lets the attestor open pull requests, with the settings in the Secret aegis-pull-requests.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - network.yaml
patches:
  - target: {kind: Deployment, name: attestor}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/envFrom
        value: [{secretRef: {name: aegis-pull-requests}}]
