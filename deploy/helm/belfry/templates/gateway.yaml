{{- $who := list . "gateway" }}
{{- $gateway := .Values.gateway }}
{{- $folder := .Values.mountPath }}
{{- $settings := dict "LISTEN" (printf "%s:%v" .Values.bindAddress $gateway.ports.http) }}
{{- $_ := set $settings "BROKER" (printf "%s:%v" (include "belfry.brokerService" .) .Values.broker.ports.grpc) }}
{{- $volumes := list }}
{{- if $gateway.tls.secretName }}
{{- $volumes = append $volumes (dict "name" "public-tls" "secret" (dict "secretName" $gateway.tls.secretName)) }}
{{- $_ := set $settings "TLS_CERT_FILE" (print $folder "/public-tls/tls.crt") }}
{{- $_ := set $settings "TLS_KEY_FILE" (print $folder "/public-tls/tls.key") }}
{{- end }}
{{- if .Values.broker.tls.secretName }}
{{- $secret := required "broker.tls needs gateway.brokerTls.secretName" $gateway.brokerTls.secretName }}
{{- $volumes = append $volumes (dict "name" "broker-tls" "secret" (dict "secretName" $secret)) }}
{{- $_ := set $settings "BROKER_CA_FILE" (print $folder "/broker-tls/ca.crt") }}
{{- end }}
{{- if .Values.broker.tls.clientCertificates }}
{{- $_ := set $settings "BROKER_CERT_FILE" (print $folder "/broker-tls/tls.crt") }}
{{- $_ := set $settings "BROKER_KEY_FILE" (print $folder "/broker-tls/tls.key") }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "belfry.metadata" $who | nindent 2 }}
spec:
  {{- if not $gateway.autoscaling.enabled }}
  replicas: {{ $gateway.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  {{- $drain := add (dig "DRAIN_DELAY_SECONDS" 5 $gateway.settings) (dig "DRAIN_SECONDS" 20 $gateway.settings) }}
  # A rollout does not wait for a pod that is draining. This keeps it to one at a time.
  minReadySeconds: {{ $drain }}
  progressDeadlineSeconds: {{ add $drain 600 }}
  selector:
    matchLabels: {{- include "belfry.selector" $who | nindent 6 }}
  template:
    {{- include "belfry.pod" (dict "root" . "program" "gateway" "settings" $settings "volumes" $volumes
      "secretKeys" $gateway.secretKeys "drainSeconds" $drain) | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "belfry.metadata" $who | nindent 2 }}
spec:
  type: {{ $gateway.serviceType }}
  selector: {{- include "belfry.selector" $who | nindent 4 }}
  ports:
    - { name: http, port: {{ ternary 443 80 (not (empty $gateway.tls.secretName)) }}, targetPort: http }
---
{{ include "belfry.disruptionBudget" $who }}
{{- if $gateway.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "belfry.metadata" $who | nindent 2 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ include "belfry.name" $who }} }
  minReplicas: {{ $gateway.replicas }}
  maxReplicas: {{ $gateway.autoscaling.maxReplicas }}
  metrics:
    {{- range $name, $percent := dict "cpu" $gateway.autoscaling.cpuPercent "memory" $gateway.autoscaling.memoryPercent }}
    - type: Resource
      resource:
        name: {{ $name }}
        target: { type: Utilization, averageUtilization: {{ $percent }} }
    {{- end }}
  behavior:
    # Each gateway that goes makes its users reconnect.
    scaleDown:
      stabilizationWindowSeconds: 900
      policies: [{ type: Pods, value: 1, periodSeconds: 300 }]
{{- end }}
