image:
  # No image is published. Build deploy/Dockerfile, push it, and name it here.
  repository: faultside
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

tokens:
  # A Secret with the keys send-token and read-token. If empty, the chart makes one with random tokens and keeps them
  # across upgrades. Set it wherever the chart is rendered without a cluster, as by Argo CD, or they change each time.
  existingSecret: ""

# With brokers, collectors, classifiers and consoles each get a Deployment. Without, one pod does everything.
kafka:
  brokers: ""
  topic: faultside-spans
  # kafka-python settings, such as security_protocol and sasl_plain_username.
  config: {}
  # A Secret whose key `password` is the SASL password.
  passwordSecret: ""

database:
  # A Secret whose key `url` is a postgresql:// URL. Needed with Kafka.
  existingSecret: ""

# Where people reach the pages, such as https://faultside.example.com. Notifications link there.
publicUrl: ""

notify:
  # A Secret whose key `urls` has Slack or JSON webhooks for news of flaws, with spaces between them. Needs publicUrl.
  existingSecret: ""

# With Kafka only. Classifiers beyond the topic's number of partitions stay idle.
replicas:
  collector: 2
  classifier: 2
  console: 1

# Without Kafka only. Leave room for the span log beside --retain-gb.
persistence:
  size: 20Gi
  storageClass: ""

# The text of the settings file, in TOML: prices, SLAs, detectors, mutes and masks.
settings: ""

serviceMonitor:
  # Needs the Prometheus Operator.
  enabled: false
  interval: 30s
  # Whatever your Prometheus selects ServiceMonitors by, such as `release: kube-prometheus-stack`.
  labels: {}

resources:
  requests:
    cpu: 250m
    memory: 512Mi
  limits:
    memory: 1Gi

# More options for `faultside serve`, and what they may need.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
