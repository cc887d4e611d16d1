# From the repository's root: docker build -f deploy/Dockerfile -t cortexgate .
FROM python:3.11-slim AS build
WORKDIR /source
COPY requirements.lock .
RUN python -m venv /opt/cortexgate && /opt/cortexgate/bin/pip install --no-cache-dir --no-deps -r requirements.lock
COPY . .
RUN /opt/cortexgate/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home gateway && install -d -o gateway -g gateway -m 700 /data
COPY --from=build /opt/cortexgate /opt/cortexgate
# Beyond loopback the gateway does not start without an access key.
ENV PATH=/opt/cortexgate/bin:$PATH GATEWAY_HOME=/data GATEWAY_HOST=0.0.0.0 GATEWAY_PORT=8788
USER 10001
VOLUME /data
EXPOSE 8788
HEALTHCHECK --interval=15s --timeout=10s --start-period=20s \
    CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['GATEWAY_PORT'])); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["gateway"]
CMD ["serve"]
