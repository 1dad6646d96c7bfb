{{/* Those that take a list take the root and "broker" or "gateway". */}}

{{- define "belfry.name" -}}
{{ (first .).Release.Name }}-{{ last . }}
{{- end }}

{{- define "belfry.brokerService" -}}
{{ .Values.broker.serviceName | default (include "belfry.name" (list . "broker")) }}
{{- end }}

{{- define "belfry.selector" -}}
app.kubernetes.io/name: belfry
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "belfry.metadata" -}}
name: {{ include "belfry.name" . }}
labels: {{- include "belfry.selector" . | nindent 2 }}
{{- end }}

{{- define "belfry.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "belfry.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "belfry.selector" . | nindent 6 }}
{{- end }}

{{/*
A pod. It takes root, program, settings (the chart's own, which the user's override), volumes
(each mounted under its name), secretKeys and drainSeconds.
*/}}
{{- define "belfry.pod" -}}
{{- $values := .root.Values }}
{{- $own := get $values .program }}
{{- $who := list .root .program }}
metadata:
  labels: {{- include "belfry.selector" $who | nindent 4 }}
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: {{ $own.ports.admin | quote }}
    {{- range $name, $value := $own.podAnnotations }}
    {{ $name }}: {{ $value | quote }}
    {{- end }}
spec:
  automountServiceAccountToken: false
  # A Service named belfry would otherwise set BELFRY_ variables.
  enableServiceLinks: false
  terminationGracePeriodSeconds: {{ add .drainSeconds 10 }}
  imagePullSecrets: {{ toJson $values.image.pullSecrets }}
  nodeSelector: {{ toJson $own.nodeSelector }}
  tolerations: {{ toJson $own.tolerations }}
  affinity: {{ toJson $own.affinity }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "belfry.selector" $who | nindent 10 }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile: { type: RuntimeDefault }
  containers:
    - name: {{ .program }}
      image: "{{ $values.image.repository }}:{{ $values.image.tag | default .root.Chart.AppVersion }}"
      imagePullPolicy: {{ $values.image.pullPolicy }}
      command: [belfry-{{ .program }}]
      env:
        {{- $settings := set .settings "ADMIN_LISTEN" (printf "%s:%v" $values.bindAddress $own.ports.admin) }}
        {{- range $name, $value := $own.settings }}
        {{- if has $name (list "API_KEYS" "GATEWAY_KEY" "DATABASE_URL" "NATS_URL" "AUTHORIZER_KEY" "MODERATOR_KEY" "JWT_SECRET") }}
        {{- fail (printf "%s is a secret: put it in the Secret, and list it in secretKeys" $name) }}
        {{- end }}
        {{- $_ := set $settings $name $value }}
        {{- end }}
        {{- range $name, $value := $settings }}
        - name: BELFRY_{{ $name }}
          {{- if kindIs "slice" $value }}
          value: {{ join "," $value | quote }}
          {{- else }}
          {{- /* Without toJson, 1048576 would be written 1.048576e+06. */}}
          value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}
          {{- end }}
        {{- end }}
        {{- if and (eq .program "gateway") (not (hasKey $settings "MAX_MEMORY_BYTES")) }}
        - name: BELFRY_MAX_MEMORY_BYTES
          valueFrom:
            resourceFieldRef: { resource: limits.memory }
        {{- end }}
        {{- range .secretKeys }}
        - name: BELFRY_{{ . }}
          valueFrom:
            secretKeyRef: { name: {{ $values.secretName | quote }}, key: {{ . }} }
        {{- end }}
      ports:
        {{- range $name, $port := $own.ports }}
        - { name: {{ $name }}, containerPort: {{ $port }} }
        {{- end }}
      # /healthz fails only for a stuck thread, so no outage gets a pod restarted.
      livenessProbe:
        httpGet: { path: /healthz, port: admin }
        timeoutSeconds: 5
      readinessProbe:
        httpGet: { path: /readyz, port: admin }
        periodSeconds: 1
        timeoutSeconds: 3
      resources: {{ toJson $own.resources }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: { drop: [ALL] }
      {{- $mounts := $own.volumeMounts }}
      {{- range .volumes }}
      {{- $mounts = append $mounts (dict "name" .name "mountPath" (printf "%s/%s" $values.mountPath .name) "readOnly" true) }}
      {{- end }}
      volumeMounts: {{ toJson $mounts }}
  volumes: {{ concat .volumes $own.volumes | default list | toJson }}
{{- end }}
