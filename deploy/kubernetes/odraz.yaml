apiVersion: v1
kind: Service
metadata:
  name: odraz
spec:
  selector: {app.kubernetes.io/name: odraz}
  ports:
    - {name: kafka, port: 9092}
    - {name: http, port: 8092}
---
apiVersion: v1
kind: Service
metadata:
  name: odraz-nodes
spec:
  clusterIP: None
  # No node is ready until it has found the others.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: odraz}
  ports:
    - {name: kafka, port: 9092}
    - {name: controller, port: 9093}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: odraz
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: odraz}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: odraz
spec:
  serviceName: odraz-nodes
  replicas: 3
  # In order, the first would wait for ever for a quorum.
  podManagementPolicy: Parallel
  # A restarted node is ready before its replicas have caught up.
  minReadySeconds: 60
  selector:
    matchLabels: {app.kubernetes.io/name: odraz}
  template:
    metadata:
      labels: {app.kubernetes.io/name: odraz}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 1279
        runAsGroup: 1279
        fsGroup: 1279
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: odraz}
      containers:
        - name: odraz
          image: odraz
          args: [serve, --config, /etc/odraz/server.properties, --log-format, json]
          env:
            - name: NODE_ID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          ports:
            - {name: kafka, containerPort: 9092}
            - {name: controller, containerPort: 9093}
            - {name: http, containerPort: 8092}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/odraz}
            - {name: config, mountPath: /etc/odraz, readOnly: true}
      volumes:
        - name: config
          configMap: {name: odraz}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
