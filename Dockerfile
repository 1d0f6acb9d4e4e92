FROM python:3.11-slim-bookworm AS build
RUN pip install --no-cache-dir 'uv>=0.14,<0.15'
ENV UV_PROJECT_ENVIRONMENT=/opt/recon UV_PYTHON_DOWNLOADS=never
WORKDIR /src
# The dependencies come first, so that a change to the code does not install them again.
COPY pyproject.toml uv.lock README.md LICENSE ./
RUN uv sync --locked --no-dev --extra celery --no-install-project --no-cache
COPY . .
RUN uv sync --locked --no-dev --extra celery --no-editable --no-cache

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --create-home recon && install -d -o recon -g recon /workspace
COPY --from=build /opt/recon /opt/recon
ENV PATH=/opt/recon/bin:$PATH RECON_WORKSPACE=/workspace
USER 10001:10001
WORKDIR /workspace
ENTRYPOINT ["recon"]
CMD ["--help"]
