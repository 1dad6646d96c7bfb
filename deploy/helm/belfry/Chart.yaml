apiVersion: v2
name: belfry
description: Real-time events and notifications for browsers
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
