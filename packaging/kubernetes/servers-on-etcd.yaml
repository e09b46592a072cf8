# Three name servers that are one service, in place of server.yaml. They need an etcd cluster of your own, the Secret
# "railhead" with the entry "key", and the Secret "railhead-etcd" with "ca.crt", "tls.crt", "tls.key" and "password".
apiVersion: v1
kind: Service
metadata:
  name: railhead
spec:
  selector: {app.kubernetes.io/name: railhead-server}
  ports:
    - {name: railhead, port: 7000}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: railhead-server
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: railhead-server}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: railhead-server
spec:
  replicas: 3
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
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: railhead-server}
      containers:
        - name: server
          image: registry.example/railhead:1
          command: [railhead, serve, --port, "7000"]
          env:
            - {name: RAILHEAD_KEY_FILE, value: /etc/railhead/key}
            - {name: RAILHEAD_METRICS_PORTS, value: "9400"}
            - {name: RAILHEAD_LOG_FORMAT, value: json}
            - name: RAILHEAD_ETCD_ENDPOINTS
              value: https://etcd-0.etcd:2379,https://etcd-1.etcd:2379,https://etcd-2.etcd:2379
            - {name: RAILHEAD_ETCD_CA_FILE, value: /etc/etcd/ca.crt}
            - {name: RAILHEAD_ETCD_CERT_FILE, value: /etc/etcd/tls.crt}
            - {name: RAILHEAD_ETCD_KEY_FILE, value: /etc/etcd/tls.key}
            - {name: RAILHEAD_ETCD_USER, value: railhead}
            - {name: RAILHEAD_ETCD_PASSWORD_FILE, value: /etc/etcd/password}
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
            - {name: etcd, mountPath: /etc/etcd, readOnly: true}
      volumes:
        - name: key
          secret: {secretName: railhead, defaultMode: 0440}
        - name: etcd
          secret: {secretName: railhead-etcd, defaultMode: 0440}
