{{- if .Values.networkPolicy.enabled }}
{{- range $program := list "broker" "gateway" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "belfry.metadata" (list $ $program) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "belfry.selector" (list $ $program) | nindent 6 }}
  policyTypes: [Ingress]
  # A rule with an empty `from` would let everybody in, so those are left out.
  ingress:
    {{- if eq $program "gateway" }}
    - ports: [{ port: http }]
    {{- else }}
    - ports: [{ port: grpc }]
      from:
        - podSelector:
            matchLabels: {{- include "belfry.selector" (list $ "gateway") | nindent 14 }}
    {{- with $.Values.networkPolicy.backends }}
    - ports: [{ port: grpc }, { port: http }]
      from: {{ toJson . }}
    {{- end }}
    {{- end }}
    {{- with $.Values.networkPolicy.monitoring }}
    - ports: [{ port: admin }]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
{{- end }}
