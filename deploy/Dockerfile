# Build from the repository root: docker build -f deploy/Dockerfile -t malgwi .
FROM python:3.14-slim AS build
COPY pyproject.toml README.md LICENSE NOTICE /source/
COPY src /source/src
RUN python -m venv /opt/malgwi && /opt/malgwi/bin/pip install --no-cache-dir --only-binary :all: "/source[serve]"

FROM python:3.14-slim
COPY --from=build /opt/malgwi /opt/malgwi
COPY deploy/compile_kernels.py deploy/check_health.py /opt/malgwi/
ENV PATH=/opt/malgwi/bin:$PATH NUMBA_CACHE_DIR=/var/cache/malgwi MALGWI_CACHE=/data HF_HOME=/data/huggingface
RUN useradd --uid 1000 --create-home malgwi && install -d -o malgwi /data /var/cache/malgwi
USER malgwi
RUN python /opt/malgwi/compile_kernels.py
VOLUME /data
EXPOSE 10300
# The start period covers a first download of Whisper, and compilation on another processor.
HEALTHCHECK --start-period=10m CMD ["python", "/opt/malgwi/check_health.py"]
ENTRYPOINT ["malgwi", "serve", "--wyoming", "tcp://0.0.0.0:10300"]
