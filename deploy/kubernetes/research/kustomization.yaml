# Lets the oracle search with Tavily, with the settings in the Secret aegis-research.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - network.yaml
patches:
  - target: {kind: Deployment, name: oracle}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/envFrom
        value: [{secretRef: {name: aegis-research}}]
