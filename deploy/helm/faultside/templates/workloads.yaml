{{- if and .Values.kafka.brokers (not .Values.database.existingSecret) }}
{{- fail "kafka.brokers needs database.existingSecret: classifiers and consoles share one PostgreSQL database" }}
{{- end }}
{{- if and .Values.notify.existingSecret (not .Values.publicUrl) }}
{{- fail "notify.existingSecret needs publicUrl: each message links to the pages" }}
{{- end }}
{{- $values := .Values }}
{{- range $role := splitList " " (include "faultside.roles" .) }}
{{- $this := dict "root" $ "role" $role }}
{{- $single := eq $role "all" }}
---
apiVersion: apps/v1
kind: {{ $single | ternary "StatefulSet" "Deployment" }}
metadata:
  name: {{ include "faultside.roleName" $this }}
  labels:
    {{- include "faultside.labels" $ | nindent 4 }}
spec:
  {{- if $single }}
  # A data folder takes one server.
  replicas: 1
  serviceName: {{ include "faultside.roleName" $this }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ $values.persistence.size }}
  {{- else }}
  replicas: {{ index $values.replicas $role }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "faultside.roleSelector" $this | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "faultside.roleSelector" $this | nindent 8 }}
      annotations:
        checksum/config: {{ list $values.settings $values.kafka.config | toJson | sha256sum | quote }}
        {{- with $values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      # They would be named FAULTSIDE_..., like the server's own variables.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: faultside
          image: "{{ $values.image.repository }}:{{ $values.image.tag | default $.Chart.AppVersion }}"
          imagePullPolicy: {{ $values.image.pullPolicy }}
          args:
            - serve
            - --role={{ $role }}
            {{- if has $role (list "collector" "classifier") }}
            - {{ printf "--kafka=%s" $values.kafka.brokers | quote }}
            - {{ printf "--kafka-topic=%s" $values.kafka.topic | quote }}
            {{- if $values.kafka.config }}
            - --kafka-config=/etc/faultside/kafka.yaml
            {{- end }}
            {{- end }}
            {{- if $values.settings }}
            - --settings=/etc/faultside/settings.toml
            {{- end }}
            {{- with $values.publicUrl }}
            - {{ printf "--public-url=%s" . | quote }}
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- include "faultside.secretEnv" (list "FAULTSIDE_SEND_TOKEN" (include "faultside.tokens" $) "send-token") | nindent 12 }}
            {{- include "faultside.secretEnv" (list "FAULTSIDE_READ_TOKEN" (include "faultside.tokens" $) "read-token") | nindent 12 }}
            {{- if and $values.database.existingSecret (ne $role "collector") }}
            {{- include "faultside.secretEnv" (list "FAULTSIDE_DATABASE" $values.database.existingSecret "url") | nindent 12 }}
            {{- end }}
            {{- if and $values.kafka.passwordSecret (ne $role "console") }}
            {{- include "faultside.secretEnv" (list "FAULTSIDE_KAFKA_PASSWORD" $values.kafka.passwordSecret "password") | nindent 12 }}
            {{- end }}
            {{- if and $values.notify.existingSecret (has $role (list "all" "classifier")) }}
            {{- include "faultside.secretEnv" (list "FAULTSIDE_NOTIFY" $values.notify.existingSecret "urls") | nindent 12 }}
            {{- end }}
            {{- with $values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 4318}
            {{- if has $role (list "all" "collector") }}
            - {name: grpc, containerPort: 4317}
            {{- end }}
          # Migrations run at start, and may take minutes on a large store.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # Patient, since a server is slowest to answer when it is needed most.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            {{- toYaml $values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/faultside, readOnly: true}
            {{- with $values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- if not $single }}
        - {name: data, emptyDir: {}}
        {{- end }}
        - {name: tmp, emptyDir: {}}
        - name: config
          configMap:
            name: {{ include "faultside.name" $ }}
        {{- with $values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- range $key, $value := dict "imagePullSecrets" $values.image.pullSecrets "nodeSelector" $values.nodeSelector "tolerations" $values.tolerations "affinity" $values.affinity }}
      {{- if $value }}
      {{ $key }}:
        {{- toYaml $value | nindent 8 }}
      {{- end }}
      {{- end }}
{{- end }}
