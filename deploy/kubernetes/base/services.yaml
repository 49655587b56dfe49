# These keep no state, and any of them can be scaled. ../common adds the rest of each pod.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: oracle
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: aegis, app.kubernetes.io/component: oracle}
  template:
    metadata:
      labels: {app.kubernetes.io/name: aegis, app.kubernetes.io/component: oracle}
    spec:
      containers:
        - name: aegis
          image: aegis-services
          args: [serve, oracle, --monitor, "0.0.0.0:9464"]
          env:
            - name: AEGIS_NATS_USER
              value: oracle
            - name: AEGIS_NATS_PASSWORD
              valueFrom: {secretKeyRef: {name: aegis, key: NATS_PASSWORD_ORACLE}}
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: knowledge
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: aegis, app.kubernetes.io/component: knowledge}
  template:
    metadata:
      labels: {app.kubernetes.io/name: aegis, app.kubernetes.io/component: knowledge}
    spec:
      containers:
        - name: aegis
          image: aegis-services
          args: [serve, knowledge, --monitor, "0.0.0.0:9464"]
          env:
            - name: AEGIS_NATS_USER
              value: knowledge
            - name: AEGIS_NATS_PASSWORD
              valueFrom: {secretKeyRef: {name: aegis, key: NATS_PASSWORD_KNOWLEDGE}}
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: aegis, key: POSTGRES_PASSWORD}}
            - name: AEGIS_DATABASE_URL
              value: postgresql://aegis:$(POSTGRES_PASSWORD)@postgres:5432/aegis
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: red
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: aegis, app.kubernetes.io/component: red}
  template:
    metadata:
      labels: {app.kubernetes.io/name: aegis, app.kubernetes.io/component: red}
    spec:
      containers:
        - name: aegis
          image: aegis-services
          args: [serve, red, --monitor, "0.0.0.0:9464"]
          env:
            - name: AEGIS_NATS_USER
              value: red
            - name: AEGIS_NATS_PASSWORD
              valueFrom: {secretKeyRef: {name: aegis, key: NATS_PASSWORD_RED}}
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: blue
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: aegis, app.kubernetes.io/component: blue}
  template:
    metadata:
      labels: {app.kubernetes.io/name: aegis, app.kubernetes.io/component: blue}
    spec:
      containers:
        - name: aegis
          image: aegis-services
          args: [serve, blue, --monitor, "0.0.0.0:9464"]
          env:
            - name: AEGIS_NATS_USER
              value: blue
            - name: AEGIS_NATS_PASSWORD
              valueFrom: {secretKeyRef: {name: aegis, key: NATS_PASSWORD_BLUE}}
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: evolver
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: aegis, app.kubernetes.io/component: evolver}
  template:
    metadata:
      labels: {app.kubernetes.io/name: aegis, app.kubernetes.io/component: evolver}
    spec:
      containers:
        - name: aegis
          image: aegis-services
          args: [serve, evolver, --monitor, "0.0.0.0:9464"]
          env:
            - name: AEGIS_NATS_USER
              value: evolver
            - name: AEGIS_NATS_PASSWORD
              valueFrom: {secretKeyRef: {name: aegis, key: NATS_PASSWORD_EVOLVER}}
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: verifier
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: aegis, app.kubernetes.io/component: verifier}
  template:
    metadata:
      labels: {app.kubernetes.io/name: aegis, app.kubernetes.io/component: verifier}
    spec:
      containers:
        - name: aegis
          image: aegis-services
          args: [serve, verifier, --monitor, "0.0.0.0:9464"]
          env:
            - name: AEGIS_NATS_USER
              value: verifier
            - name: AEGIS_NATS_PASSWORD
              valueFrom: {secretKeyRef: {name: aegis, key: NATS_PASSWORD_VERIFIER}}
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
