{{- $who := list . "broker" }}
{{- $broker := .Values.broker }}
{{- $folder := .Values.mountPath }}
{{- $settings := dict "NAMESPACES_FILE" (print $folder "/config/namespaces.json") }}
{{- $_ := set $settings "KEYS_FILE" (print $folder "/config/keys.json") }}
{{- $_ := set $settings "LISTEN" (printf "%s:%v" .Values.bindAddress $broker.ports.grpc) }}
{{- $_ := set $settings "HTTP_LISTEN" (printf "%s:%v" .Values.bindAddress $broker.ports.http) }}
{{- $volumes := list (dict "name" "config" "configMap" (dict "name" (include "belfry.name" $who))) }}
{{- if $broker.tls.secretName }}
{{- $volumes = append $volumes (dict "name" "tls" "secret" (dict "secretName" $broker.tls.secretName)) }}
{{- $_ := set $settings "TLS_CERT_FILE" (print $folder "/tls/tls.crt") }}
{{- $_ := set $settings "TLS_KEY_FILE" (print $folder "/tls/tls.key") }}
{{- end }}
{{- if $broker.tls.clientCertificates }}
{{- $_ := required "clientCertificates needs broker.tls.secretName" $broker.tls.secretName }}
{{- $_ := set $settings "TLS_CLIENT_CA_FILE" (print $folder "/tls/ca.crt") }}
{{- end }}
{{- $nats := .Values.nats }}
{{- $secretKeys := $broker.secretKeys }}
{{- if $nats.enabled }}
{{- $secretKeys = append $secretKeys "NATS_URL" | uniq }}
{{- if $nats.credsSecretName }}
{{- $volumes = append $volumes (dict "name" "nats-creds" "secret" (dict "secretName" $nats.credsSecretName)) }}
{{- $_ := set $settings "NATS_CREDS_FILE" (print $folder "/nats-creds/user.creds") }}
{{- end }}
{{- if $nats.tls.secretName }}
{{- $volumes = append $volumes (dict "name" "nats-tls" "secret" (dict "secretName" $nats.tls.secretName)) }}
{{- $_ := set $settings "NATS_CA_FILE" (print $folder "/nats-tls/ca.crt") }}
{{- end }}
{{- if $nats.tls.clientCertificate }}
{{- $_ := required "clientCertificate needs nats.tls.secretName" $nats.tls.secretName }}
{{- $_ := set $settings "NATS_CERT_FILE" (print $folder "/nats-tls/tls.crt") }}
{{- $_ := set $settings "NATS_KEY_FILE" (print $folder "/nats-tls/tls.key") }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "belfry.metadata" $who | nindent 2 }}
# Running brokers reread these, so no pod depends on their contents.
data:
  namespaces.json: {{ dict "namespaces" .Values.namespaces | toPrettyJson | toJson }}
  keys.json: {{ dict "keys" (.Values.keys | default list) | toPrettyJson | toJson }}
---
apiVersion: apps/v1
kind: Deployment
{{- if $nats.enabled }}
metadata:
  # Brokers with a schema that the old ones cannot share wait for those to end, which a rolling update
  # never would. Under a new name, they replace them all at once.
  name: {{ include "belfry.name" $who }}-schema-8
  labels: {{- include "belfry.selector" $who | nindent 4 }}
spec:
  replicas: {{ $nats.brokers }}
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
{{- else }}
metadata: {{- include "belfry.metadata" $who | nindent 2 }}
spec:
  replicas: 1
  # A second broker would wait for the first's lease, and so never become ready to replace it.
  strategy: { type: Recreate }
{{- end }}
  selector:
    matchLabels: {{- include "belfry.selector" $who | nindent 6 }}
  template:
    {{- include "belfry.pod" (dict "root" . "program" "broker" "settings" $settings "volumes" $volumes
      "secretKeys" $secretKeys "drainSeconds" (dig "DRAIN_SECONDS" 10 $broker.settings)) | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "belfry.brokerService" . }}
  labels: {{- include "belfry.selector" $who | nindent 4 }}
spec:
  selector: {{- include "belfry.selector" $who | nindent 4 }}
  ports:
    - { name: grpc, port: {{ $broker.ports.grpc }}, targetPort: grpc }
    - { name: http, port: {{ $broker.ports.http }}, targetPort: http }
{{- if $nats.enabled }}
---
{{ include "belfry.disruptionBudget" $who }}
{{- end }}
