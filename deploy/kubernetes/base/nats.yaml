apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: nats
spec:
  replicas: 3
  serviceName: nats
  # No node is healthy until a majority is up.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: nats}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nats}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: nats}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10002
        runAsGroup: 10002
        fsGroup: 10002
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nats
          image: nats:2.10.27-alpine
          args: [nats-server, --config, /etc/nats/cluster.conf]
          # The server parses each value as configuration, hence the inner quotes.
          env:
            - name: NATS_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - {name: NATS_LISTEN, value: '"0.0.0.0:4222"'}
            - {name: NATS_CLUSTER_LISTEN, value: '"0.0.0.0:6222"'}
            - {name: NATS_MONITOR, value: '"0.0.0.0:8222"'}
            - {name: NATS_STORE, value: '"/data"'}
            - name: NATS_ROUTE_PASSWORD
              valueFrom: {secretKeyRef: {name: aegis, key: NATS_ROUTE_PASSWORD}}
            - name: NATS_ROUTES
              value: >-
                ["nats://route:$(NATS_ROUTE_PASSWORD)@nats-0.nats:6222",
                "nats://route:$(NATS_ROUTE_PASSWORD)@nats-1.nats:6222",
                "nats://route:$(NATS_ROUTE_PASSWORD)@nats-2.nats:6222"]
            - name: NATS_PASSWORD_ADMIN
              valueFrom: {secretKeyRef: {name: aegis, key: NATS_PASSWORD_ADMIN}}
            - name: NATS_PASSWORD_GATEWAY
              valueFrom: {secretKeyRef: {name: aegis, key: NATS_PASSWORD_GATEWAY}}
            - name: NATS_PASSWORD_ORACLE
              valueFrom: {secretKeyRef: {name: aegis, key: NATS_PASSWORD_ORACLE}}
            - name: NATS_PASSWORD_KNOWLEDGE
              valueFrom: {secretKeyRef: {name: aegis, key: NATS_PASSWORD_KNOWLEDGE}}
            - name: NATS_PASSWORD_RED
              valueFrom: {secretKeyRef: {name: aegis, key: NATS_PASSWORD_RED}}
            - name: NATS_PASSWORD_SANDBOX
              valueFrom: {secretKeyRef: {name: aegis, key: NATS_PASSWORD_SANDBOX}}
            - name: NATS_PASSWORD_BLUE
              valueFrom: {secretKeyRef: {name: aegis, key: NATS_PASSWORD_BLUE}}
            - name: NATS_PASSWORD_EVOLVER
              valueFrom: {secretKeyRef: {name: aegis, key: NATS_PASSWORD_EVOLVER}}
            - name: NATS_PASSWORD_VERIFIER
              valueFrom: {secretKeyRef: {name: aegis, key: NATS_PASSWORD_VERIFIER}}
            - name: NATS_PASSWORD_ATTESTOR
              valueFrom: {secretKeyRef: {name: aegis, key: NATS_PASSWORD_ATTESTOR}}
            - name: NATS_PASSWORD_FLEET
              valueFrom: {secretKeyRef: {name: aegis, key: NATS_PASSWORD_FLEET}}
          ports:
            - {name: client, containerPort: 4222}
            - {name: route, containerPort: 6222}
            - {name: monitor, containerPort: 8222}
          # Passes once the node has caught up, which makes a rolling update wait for that.
          startupProbe:
            httpGet: {path: /healthz, port: monitor}
            timeoutSeconds: 5
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: "/healthz?js-server-only=true", port: monitor}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: "/healthz?js-enabled-only=true", port: monitor}
            timeoutSeconds: 5
            periodSeconds: 30
          resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 4Gi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/nats, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          configMap: {name: nats}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: nats
spec:
  clusterIP: None
  # Nodes must find each other in order to become ready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: nats}
  ports:
    - {name: client, port: 4222, targetPort: client}
    - {name: route, port: 6222, targetPort: route}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nats
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: nats}
