#!/bin/sh
# Writes a self-contained add-on to a new directory. The Supervisor's build context cannot include a parent directory.
set -eu
output_directory=${1:?Usage: assemble.sh OUTPUT_DIRECTORY}
root=$(dirname "$0")/../..
mkdir "$output_directory" "$output_directory/deploy"
cp -R "$root/pyproject.toml" "$root/README.md" "$root/LICENSE" "$root/NOTICE" "$root/src" "$output_directory"
cp "$root"/deploy/*.py "$root/deploy/addon/start_addon.py" "$output_directory/deploy"
cp "$root/deploy/addon/config.yaml" "$root/deploy/Dockerfile" "$output_directory"
cat >> "$output_directory/Dockerfile" <<'DOCKERFILE'

# The Supervisor's /data belongs to root.
USER root
COPY deploy/start_addon.py /opt/malgwi/
ENTRYPOINT ["python", "/opt/malgwi/start_addon.py"]
DOCKERFILE
