"""Code snippets that connect an external worker to a study."""

import json
import re
import shlex
from urllib.parse import urlsplit

from django import template
from django.http import HttpRequest

from hpo_web.core.public_urls import build_public_url
from hpo_web.studies.models import Study

MAX_FLAGS = 8

register = template.Library()


def _format_flags(names: list[str]) -> str:
    if len(names) > MAX_FLAGS or not all(re.fullmatch(r"\w[\w.-]*", name, re.ASCII) for name in names):
        return "--config {params_file}"
    return " ".join(f"--{name} {{{name}}}" for name in names)


def _build_python_snippet(study: Study, url: str) -> str:
    max_steps, additional_objective_count = study.search.get("max_steps"), len(study.objectives) - 1
    body = ["score = train(**trial.params)  # your code"]
    if max_steps and not additional_objective_count:
        body = [
            f"for step in range(1, {max_steps + 1}):",
            "    score = train_one_step(**trial.params)  # your code",
            "    if trial.report(step, score):  # it is unlikely to win",
            "        break",
        ]
    if study.limits:
        body.append(f"trial.record(**{{{', '.join(f'{name!r}: ...' for name, _ in study.limits)}}})")
    comment = f"  # a list of {additional_objective_count + 1} scores" if additional_objective_count else ""
    body.append(f"return score{comment}")
    indented = "".join(f"    {line}\n" for line in body)
    return (
        f"from hpo_web.client import connect\n\ndef objective(trial):\n{indented}\n"
        f'connect("{url}").study({study.pk}).optimize(objective)'
    )


@register.simple_tag
def get_code_snippets(study: Study, request: HttpRequest) -> dict[str, str]:
    """Return the agent, Python, HTTP and SSH tunnel snippets for `study`, and example program output."""
    url = build_public_url(request, "/").rstrip("/")
    api_url, header = f"{url}/api/v1/studies/{study.pk}", '-H "Authorization: Bearer $HPO_WEB_TOKEN"'
    names = [*(objective["name"] for objective in study.objectives), *(name for name, _ in study.limits)]
    result: dict[str, object] = {
        "value": 0.31 if len(study.objectives) == 1 else [0.31] * len(study.objectives)
    }
    if study.limits:
        result["metrics"] = {name: 0.31 for name, _ in study.limits}
    ask_url = shlex.quote(f"{api_url}/ask")
    tell_url = shlex.quote(f"{api_url}/trials/{study.next_number}/tell")
    tell_body = shlex.quote(json.dumps(result))
    flags = _format_flags([*study.space.spec])
    url_parts = urlsplit(url)
    is_local = url_parts.port and url_parts.hostname in ("127.0.0.1", "localhost")
    return {
        "tunnel": f"ssh -R {url_parts.port}:127.0.0.1:{url_parts.port} MACHINE" if is_local else "",
        "agent": f"hpo-web agent {study.pk} --url {shlex.quote(url)} -- python train.py {flags}",
        "example_output": " ".join(f"{name}=0.31" for name in names),
        "python": _build_python_snippet(study, url),
        "http": f"curl -X POST {header} {ask_url}\ncurl {header} {tell_url} -d {tell_body}",
    }
