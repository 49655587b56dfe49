apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: aegis, app.kubernetes.io/component: gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: aegis, app.kubernetes.io/component: gateway}
    spec:
      containers:
        - name: aegis
          image: aegis-services
          args: [serve, gateway, --listen, "0.0.0.0:7411", --cockpit, "0.0.0.0:7412", --monitor, "0.0.0.0:9464"]
          env:
            - name: AEGIS_NATS_USER
              value: gateway
            - name: AEGIS_NATS_PASSWORD
              valueFrom: {secretKeyRef: {name: aegis, key: NATS_PASSWORD_GATEWAY}}
            - name: AEGIS_TOKEN
              valueFrom: {secretKeyRef: {name: aegis, key: AEGIS_TOKEN}}
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: aegis, key: POSTGRES_PASSWORD}}
            - name: AEGIS_DATABASE_URL
              value: postgresql://aegis:$(POSTGRES_PASSWORD)@postgres:5432/aegis
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
          ports:
            - {name: grpc, containerPort: 7411}
            - {name: cockpit, containerPort: 7412}
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  selector: {app.kubernetes.io/name: aegis, app.kubernetes.io/component: gateway}
  ports:
    - {name: grpc, port: 7411, targetPort: grpc}
    - {name: cockpit, port: 7412, targetPort: cockpit}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: aegis, app.kubernetes.io/component: gateway}
