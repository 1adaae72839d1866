name: malgwi
slug: malgwi
version: "0.1.0"
description: Offline voice commands in Korean and English
arch: [amd64, aarch64]
homeassistant_api: true
map: [addon_config]
backup_exclude: ["*/huggingface/*"]
ports:
  10300/tcp: null
options:
  model: en
  fallback: false
schema:
  model: list(en|en-accurate|ko)
  fallback: bool
