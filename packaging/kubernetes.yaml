# Three daemons beside a MySQL, a Kafka and a Redis that you have. Edit the ConfigMap and the image, then:
#
#   kubectl create secret generic cachesync --from-env-file=FILE   # MYSQL_DSN, REDIS_URL, GATEWAY_PASSWORD
#   kubectl apply -f kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: cachesync
data:
  cachesync.yaml: |
    data_dir: /var/lib/cachesync/data
    listen: 0.0.0.0:7480
    mysql:
      dsn: ${MYSQL_DSN}
    redis:
      url: ${REDIS_URL}
    kafka:
      brokers: [kafka:9092]
    gateway:
      listen: 0.0.0.0:7379
      advertise: ${POD_NAME}.cachesync-nodes.${POD_NAMESPACE}.svc:7379
      password: ${GATEWAY_PASSWORD}
    caches:
      user:
        table: users
        key: "user:{id}"
---
# Applications connect here.
apiVersion: v1
kind: Service
metadata:
  name: cachesync
spec:
  selector: {app: cachesync}
  ports:
    - {name: gateway, port: 7379}
    - {name: http, port: 7480}
---
# Each daemon's own name, at which the others reach it.
apiVersion: v1
kind: Service
metadata:
  name: cachesync-nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: cachesync}
  ports:
    - {name: gateway, port: 7379}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: cachesync
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: cachesync}
---
# A StatefulSet, because a pod must get its volume back: the buffer holds writes that are not in MySQL yet.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cachesync
spec:
  serviceName: cachesync-nodes
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: cachesync}
  template:
    metadata:
      labels: {app: cachesync}
    spec:
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: cachesync}
      containers:
        - name: cachesync
          image: registry.example.com/cachesync:VERSION # built from the Dockerfile
          envFrom:
            - secretRef: {name: cachesync}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: gateway, containerPort: 7379}
            - {name: http, containerPort: 7480}
          # Neither probe fails because a server is down, so an outage restarts nothing.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/cachesync, readOnly: true}
            - {name: data, mountPath: /var/lib/cachesync}
      volumes:
        - name: config
          configMap: {name: cachesync}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 4Gi} # several times buffer.max_size, for compaction
