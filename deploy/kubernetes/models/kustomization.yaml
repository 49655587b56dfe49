# Lets red, blue and the evolver send source to models, with the settings in the Secret aegis-models.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - network.yaml
patches:
  - target: {kind: Deployment, name: red|blue|evolver}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/envFrom
        value: [{secretRef: {name: aegis-models}}]
