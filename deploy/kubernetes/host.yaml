# An enclave between two SR-IOV functions. It needs network.yaml, Intel's SGX device plugin with its
# admission webhook, and aesmd on the node.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ravelin-run
spec:
  replicas: 1
  serviceName: ravelin-run
  selector:
    matchLabels: { app.kubernetes.io/name: ravelin-run }
  template:
    metadata:
      labels: { app.kubernetes.io/name: ravelin-run }
      annotations:
        # The webhook then mounts the node's /var/run/aesmd.
        sgx.intel.com/quote-provider: aesmd
        k8s.v1.cni.cncf.io/networks: ravelin-inside, ravelin-outside
    spec:
      automountServiceAccountToken: false
      # Kubernetes would otherwise set variables named RAVELIN_*.
      enableServiceLinks: false
      # The enclave has 60 s to save its state.
      terminationGracePeriodSeconds: 75
      containers:
        - name: run
          image: example.org/ravelin:0.1.0
          # The SR-IOV device plugin sets the two variables.
          args: ["run", "--enclave", "/opt/ravelin/enclave.sgxs", "--token-file", "/etc/ravelin/token",
                 "--port", "dpdk:$(PCIDEVICE_INTEL_COM_RAVELIN_INSIDE)",
                 "--port", "dpdk:$(PCIDEVICE_INTEL_COM_RAVELIN_OUTSIDE)",
                 "--workers", "1"]
          env:
            - name: RAVELIN_SERVICE
              valueFrom:
                secretKeyRef: { name: ravelin-run, key: service }
            - name: RAVELIN_STATE
              value: /var/lib/ravelin/sealed.state
            - name: RAVELIN_SLOT
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
          # Ready means that the SGX device opens and aesmd has a key; only the owner is told whether it
          # forwards. The process ends with its enclave, so it needs no liveness probe.
          readinessProbe:
            exec:
              command: ["ravelin", "doctor", "--enclave", "/opt/ravelin/enclave.sgxs"]
            periodSeconds: 30
            timeoutSeconds: 20
          # Limits alone, and whole CPUs, so that the static CPU manager gives the pod cores of its own.
          resources:
            limits:
              # The poller, each worker, and one for the other threads.
              cpu: 3
              memory: 1Gi
              hugepages-2Mi: 256Mi
              # The image's heap, stacks and code.
              sgx.intel.com/epc: 1900Mi
              sgx.intel.com/enclave: 1
              intel.com/ravelin_inside: 1
              intel.com/ravelin_outside: 1
          securityContext:
            # The device files belong to root, and other users get no capabilities.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # VFIO pins the memory that a card writes to.
            capabilities: { drop: [ALL], add: [IPC_LOCK] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: token, mountPath: /etc/ravelin, readOnly: true }
            - { name: state, mountPath: /var/lib/ravelin }
            - { name: dpdk, mountPath: /var/run/dpdk }
      volumes:
        - name: token
          secret:
            secretName: ravelin-run
            defaultMode: 0400
            items: [{ key: token, path: token }]
        - name: dpdk
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 2Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: ravelin-run
spec:
  # A StatefulSet wants one. Traffic comes by the SR-IOV functions.
  clusterIP: None
  selector: { app.kubernetes.io/name: ravelin-run }
