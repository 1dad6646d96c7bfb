image:
  # Build it from deploy/Dockerfile, and push it where your cluster can pull.
  repository: belfry
  tag: "" # By default, the chart's appVersion.
  pullPolicy: IfNotPresent
  pullSecrets: [] # As [{name: mine}]

# A Secret that you have made. Each program gets only the keys in its own `secretKeys`.
secretName: belfry

bindAddress: 0.0.0.0 # "[::]" on an IPv6 cluster.
mountPath: /etc/belfry

# As in NAMESPACES_FILE: [{name: room, gate: signed_in, client_publish: true, presence: true}]
# Running brokers take up a change of this or of `keys`, once the kubelet has updated their files.
namespaces: []

# As in KEYS_FILE: [{name: billing, sha256: "...", allow: [publish], topics: ["dash:"]}]
# With these, API_KEYS may be taken out of broker.secretKeys.
keys: []

# Several brokers, as in docs/scaling.md. The Secret then also needs NATS_URL.
nats:
  enabled: false
  brokers: 3
  # A Secret with user.creds, if NATS_URL has no password.
  credsSecretName: ""
  tls:
    # A Secret with ca.crt, and with a client certificate also tls.crt and tls.key.
    secretName: ""
    clientCertificate: false

broker:
  # Any of docs/settings.md, without the prefix: {MAX_EVENT_BYTES: 131072}
  settings: {}
  secretKeys: [API_KEYS, GATEWAY_KEY, DATABASE_URL]
  serviceName: "" # By default, RELEASE-broker.
  ports: { grpc: 7400, admin: 7401, http: 7402 }
  tls:
    # A Secret with tls.crt and tls.key. It must name the Service, and renewals need no restart.
    secretName: ""
    # Whether callers need a certificate that the Secret's ca.crt has signed.
    clientCertificates: false
  resources:
    requests: { cpu: 500m, memory: 1Gi }
    limits: { memory: 1Gi }
  # More for the pod, such as a database's CA or where it may run.
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  nodeSelector: {}
  # By default, Kubernetes waits five minutes before it replaces a pod whose node is lost.
  tolerations:
    - { key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 10 }
    - { key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 10 }
  affinity: {}

gateway:
  settings:
    THREADS: 2 # Without a CPU limit, the default would be the node's count.
  secretKeys: [GATEWAY_KEY, JWT_SECRET]
  ports: { http: 8080, admin: 8081 }
  tls:
    secretName: "" # For browsers, if the Ingress does not end TLS.
  brokerTls:
    # A Secret with ca.crt, and with client certificates also tls.crt and tls.key.
    secretName: ""
  serviceType: ClusterIP
  replicas: 2 # With autoscaling, the least.
  autoscaling:
    enabled: true
    maxReplicas: 10
    cpuPercent: 70
    memoryPercent: 60 # Below the 75 at which a gateway refuses sockets.
  resources:
    requests: { cpu: 500m, memory: 1Gi }
    limits: { memory: 1Gi }
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

ingress:
  host: "" # Setting it makes the Ingress.
  className: ""
  tlsSecretName: ""
  annotations:
    # Longer than two keepalive intervals.
    nginx.ingress.kubernetes.io/proxy-read-timeout: "120"
    nginx.ingress.kubernetes.io/proxy-send-timeout: "120"

networkPolicy:
  enabled: true
  # Who may call the broker, besides the gateways.
  backends:
    - podSelector: { matchLabels: { belfry-backend: "true" } }
  # Who may read /metrics.
  monitoring:
    - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } }
