# One name server, which keeps its values on a volume. It needs the Secret "railhead", with the entry "key".
apiVersion: v1
kind: Service
metadata:
  name: railhead
spec:
  selector: {app.kubernetes.io/name: railhead-server}
  ports:
    - {name: railhead, port: 7000}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: railhead-state
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: railhead-server
spec:
  replicas: 1
  strategy: {type: Recreate}             # only one server can have the file open
  selector:
    matchLabels: {app.kubernetes.io/name: railhead-server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: railhead-server}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9400"}
    spec:
      enableServiceLinks: false          # or the Service adds variables such as RAILHEAD_PORT
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000                    # lets that user read the key
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: registry.example/railhead:1
          command: [railhead, serve, --port, "7000"]
          env:
            - {name: RAILHEAD_KEY_FILE, value: /etc/railhead/key}
            - {name: RAILHEAD_METRICS_PORTS, value: "9400"}
            - {name: RAILHEAD_LOG_FORMAT, value: json}
            - {name: RAILHEAD_SERVE_STATE_FILE, value: /var/lib/railhead/serve.db}
          ports:
            - {name: railhead, containerPort: 7000}
            - {name: metrics, containerPort: 9400}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: {cpu: 100m, memory: 384Mi}   # serve.capacity is 256 MiB
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: key, mountPath: /etc/railhead, readOnly: true}
            - {name: state, mountPath: /var/lib/railhead}
      volumes:
        - name: key
          secret: {secretName: railhead, defaultMode: 0440}
        - name: state
          persistentVolumeClaim: {claimName: railhead-state}
