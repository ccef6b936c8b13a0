# From the project's root: docker build -f deploy/Dockerfile -t fleetfit .
FROM python:3.13-slim-trixie AS build
COPY . /source
RUN python -m venv /opt/fleetfit && /opt/fleetfit/bin/pip install --no-cache-dir /source

FROM python:3.13-slim-trixie
COPY --from=build /opt/fleetfit /opt/fleetfit
COPY deploy/docker /opt/demo
# The id of eclipse-mosquitto's user, so that the broker can read the private files made here.
RUN useradd --uid 1883 --user-group --no-create-home fleetfit \
    && install -d -o fleetfit -g fleetfit /fleet /fleet/broker /nodes
ENV PATH=/opt/fleetfit/bin:$PATH
USER 1883:1883
WORKDIR /fleet
CMD ["fleetfit", "--help"]
