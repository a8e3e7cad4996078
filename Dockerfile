FROM python:3.13-slim

# Such as --build-arg EXTRAS="[s3,dask]"
ARG EXTRAS=""

COPY pyproject.toml README.md LICENSE /src/
COPY configs /src/configs
COPY vidprep /src/vidprep
RUN pip install --no-cache-dir "/src${EXTRAS}" \
    && rm -r /src \
    && useradd --uid 1000 --create-home vidprep

USER 1000
WORKDIR /data
ENTRYPOINT ["vidprep"]
CMD ["--help"]
