{{- if .Values.ingress.host }}
{{- $who := list . "gateway" }}
{{- $annotations := dict }}
{{- if .Values.gateway.tls.secretName }}
{{- $_ := set $annotations "nginx.ingress.kubernetes.io/backend-protocol" "HTTPS" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "belfry.metadata" $who | nindent 2 }}
  annotations: {{ merge $annotations .Values.ingress.annotations | toJson }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tlsSecretName }}
  tls: [{ hosts: [{{ quote $.Values.ingress.host }}], secretName: {{ quote . }} }]
  {{- end }}
  rules:
    - host: {{ quote .Values.ingress.host }}
      http:
        # Only its own routes, so that it can share a host with the application.
        paths:
          {{- range list "/api/rt" "/api/notifications" "/api/config" "/api/openapi.json" "/api/asyncapi.json" "/belfry.js" }}
          - path: {{ . }}
            # ingress-nginx refuses a dot in the other types.
            pathType: {{ ternary "ImplementationSpecific" "Prefix" (contains "." .) }}
            backend:
              service: { name: {{ include "belfry.name" $who }}, port: { name: http } }
          {{- end }}
{{- end }}
