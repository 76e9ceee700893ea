# Serves profiles and metrics of each node. docs/containers.md says how to install and scrape it.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tracer
  namespace: tracer
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tracer
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tracer
    spec:
      # The node's processes, and through them all the files that the tracer reads.
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: tracer
          # Put the name here under which you have pushed the image.
          image: localhost/tracer
          imagePullPolicy: IfNotPresent
          args: [serve, --all, "--listen=0.0.0.0:6060", --token-file=/token/token]
          ports:
            - name: http
              containerPort: 6060
          resources:
            requests:
              cpu: 50m
              memory: 200Mi
            # No limit on CPU: a tracer that is throttled loses samples.
            limits:
              memory: 1Gi
          securityContext:
            # Only root keeps added capabilities.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add:
                - BPF
                - PERFMON
                - SYS_PTRACE
                - DAC_READ_SEARCH
                - CHECKPOINT_RESTORE
                # With these two, the HTTP server stops being root.
                - SETUID
                - SETGID
                # Where the sysctl kernel.perf_event_paranoid is above 2, as on Debian and Ubuntu,
                # set it to 2 or add this:
                # - SYS_ADMIN
            seccompProfile:
              type: RuntimeDefault
            # The default profile forbids reading processes outside the container.
            appArmorProfile:
              type: Unconfined
          volumeMounts:
            - name: token
              mountPath: /token
              readOnly: true
      volumes:
        - name: token
          secret:
            secretName: tracer-token
            defaultMode: 0400
