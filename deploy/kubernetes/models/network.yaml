apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: models
  namespace: aegis
spec:
  podSelector:
    matchExpressions: [{key: app.kubernetes.io/component, operator: In, values: [red, blue, evolver]}]
  policyTypes: [Egress]
  egress:
    # A policy cannot name a host. This is HTTPS to any public address.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock: {cidr: "2000::/3"}
      ports: [{port: 443}]
    - to:
        - namespaceSelector:
            matchLabels: {aegis/models: "true"}
