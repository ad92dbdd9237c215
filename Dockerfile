FROM python:3.12-slim
ARG EXTRAS=boosting,s3

# LightGBM needs the OpenMP runtime.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -r /var/lib/apt/lists/*
COPY pyproject.toml constraints.txt README.md /src/
COPY hpo_web /src/hpo_web
COPY optimizer /src/optimizer
COPY templates /src/templates
COPY static /src/static
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[${EXTRAS}]"

RUN useradd --create-home hpo && install --directory --owner hpo --mode 700 /data
USER hpo
WORKDIR /home/hpo
ENV HPO_WEB_DATA_DIR=/data
EXPOSE 8000
CMD ["hpo-web", "web", "--host", "0.0.0.0"]
