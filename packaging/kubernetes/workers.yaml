# Workers that come and go, and register with the Service "railhead". Each is a job of one rank, named after its pod.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 4
  selector:
    matchLabels: {app.kubernetes.io/name: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: worker}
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
        - name: worker
          image: registry.example/worker:1   # with your program, and with `railhead` for the probes
          command: [worker]
          env:
            - name: RAILHEAD_JOB
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - {name: RAILHEAD_SERVER, value: "railhead:7000"}
            - {name: RAILHEAD_NETWORK_PORTS, value: "7000"}
            - {name: RAILHEAD_KEY_FILE, value: /etc/railhead/key}
            - {name: RAILHEAD_METRICS_PORTS, value: "9400"}
            - {name: RAILHEAD_LOG_FORMAT, value: json}
          ports:
            - {name: railhead, containerPort: 7000}
            - {name: metrics, containerPort: 9400}
          startupProbe:                  # the program has ten minutes to open its context
            exec: {command: [railhead, health]}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          livenessProbe:
            exec: {command: [railhead, health]}
            timeoutSeconds: 5
          readinessProbe:
            exec: {command: [railhead, health, --ready]}
            timeoutSeconds: 5
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: key, mountPath: /etc/railhead, readOnly: true}
      volumes:
        - name: key
          secret: {secretName: railhead, defaultMode: 0440}
