"""Behaviours for the mock server that imitate providers' documented refusals and habits. None was recorded from one.

Use one as `server.behaviour = gemini()`. Where a provider's own words are known, the errors follow them.
"""

import json
from dataclasses import replace

from mock_openai import Response, careful_reply, completion, error, rough_tokens

MALFORMED = {  # each comes with HTTP 200
    "html": Response(b"<html>hello</html>", headers={"content-type": "text/html"}),
    "empty object": Response({}),
    "error object": Response({"error": {"message": "late"}}),
    "nothing": Response(b""),
    "cut-off JSON": Response(b'{"choices": [{"mess'),
}
RATE_LIMIT = error(429, "Rate limit reached", "rate_limit_exceeded")
TOO_LARGE = error(429, "Request too large for gpt-4o", "rate_limit_exceeded")
BILLING = [
    error(429, code=code)
    for code in (
        *("insufficient_quota", "credit_balance_exhausted", "organization_spend_limit_exceeded"),
        *("project_spend_limit_exceeded", "organization_usage_limit_exceeded"),
    )
]


def _choice(response):
    return response.body["choices"][0]


def _thinking(body, response, tokens):
    """Thinking counts towards the cap. If it fills it, no word of the answer comes."""
    cap = body.get("max_tokens") or body["max_completion_tokens"]
    if tokens + rough_tokens(json.dumps(_choice(response)["message"])) > cap:
        response, tokens = completion(finish_reason="length"), cap
    return replace(response, thinking=tokens)


def openai(model, thinks=100):
    """`model` is the one that answers, whatever name it is asked by."""
    is_new, has_none = model.startswith(("gpt-6", "gpt-5.6")), model not in ("gpt-6-astra", "gpt-6.1-sol")

    def reply(body):
        reasons = is_new and body.get("reasoning_effort") != "none"
        if is_new and "max_tokens" in body:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        if is_new and (refused := body.keys() & {"n", "stop", *(["temperature"] if reasons else [])}):
            return error(400, f"Unsupported parameter: '{min(refused)}' is not supported with this model.")
        if body.get("reasoning_effort") == "none" and not has_none:
            return error(400, "Unsupported value: 'reasoning_effort' does not support 'none' with this model.")
        if reasons and "tools" in body:
            return error(400, f"Function tools with reasoning_effort are not supported for {model}.")
        response = _thinking(body, careful_reply(body), thinks) if reasons else careful_reply(body)
        return replace(response, body=response.body | {"model": model})

    return reply


def retired(body):
    return error(404, f"The model `{body['model']}` does not exist or you do not have access to it.", "model_not_found")


def azure(deployed):
    def reply(body):
        schemas = json.dumps([body.get("tools"), body.get("response_format")])
        if bound := next((name for name in ("minItems", "maxItems", "minimum", "maximum") if name in schemas), None):
            return error(400, f"Invalid schema: '{bound}' is not permitted.")
        return openai(deployed)(body)

    return reply


def claude(takes_forced_tools=False):
    def reply(body):
        if "temperature" in body:
            return error(400, "`temperature` is deprecated for this model.")
        if body.get("tool_choice") == "required" and not takes_forced_tools:
            return error(400, 'tool_choice: type "tool" and "any" are not supported for this model.')
        message = _choice(response := careful_reply(body))["message"]
        if (message["content"] or "").startswith("{"):  # `response_format` is ignored
            message["content"] = f"Here it is:\n```json\n{json.dumps(json.loads(message['content']), indent=2)}\n```"
        return response

    return reply


def gemini(thinks=1500, within_cap=True):
    def reply(body):
        if "frequency_penalty" in body:
            message = 'Invalid JSON payload received. Unknown name "frequency_penalty": Cannot find field.'
        elif body.get("reasoning_effort") == "none":
            message = "Budget 0 is invalid."
        else:
            response = careful_reply(body)
            response = _thinking(body, response, thinks) if within_cap else replace(response, thinking=thinks)
            return replace(response, thinking_shows_in="total")
        return Response([{"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}], 400)

    return reply


def mistral(body):
    if extra := body.keys() & {"store", "service_tier", "max_completion_tokens"}:
        return error(422, f"Extra inputs are not permitted: {sorted(extra)}")
    if "tool user" in " ".join(message["role"] for message in body["messages"]):
        return error(400, "Unexpected role 'user' after role 'tool'")
    return careful_reply(body)


def vllm(has_parser=True, has_system_role=True):
    def reply(body):
        roles = [message["role"] for message in body["messages"]]
        if body.get("tool_choice") == "required" and not has_parser:
            return error(400, 'tool_choice="required" requires --tool-call-parser to be set')
        if "tools" in body and "tool_choice" not in body and not has_parser:
            return error(400, '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set')
        if not has_system_role and roles != ["user", "assistant"] * (len(roles) // 2) + ["user"]:
            return error(400, "Conversation roles must alternate user/assistant/user/assistant/...")
        return careful_reply(body)  # whose calls end with "stop", as a named one does there

    return reply


def ollama(has_tools=True, thinks=0, context=4096):
    """It knows neither `tool_choice` nor `max_completion_tokens`, and drops the oldest messages that do not fit."""

    def reply(body):
        if "tools" in body and not has_tools:
            return error(400, f"registry.ollama.ai/library/{body['model']} does not support tools")
        system, *rest = body["messages"]
        while len(rest) > 1 and rough_tokens(json.dumps([system, *rest])) > context:
            rest.pop(0)
        response = replace(careful_reply(body), read=body | {"messages": [system, *rest]})
        if thinks and body.get("reasoning_effort") != "none":
            response = _thinking({"max_tokens": 10**9} | body, response, thinks)
            _choice(response)["message"]["reasoning"] = "Let me think."
        return replace(response, thinking_shows_in="completion")

    return reply


def llama_server(has_jinja=True, thinks_aloud=False):
    """With a chat template that has no tools: prose until the cap for a required call, but a schema is obeyed."""

    def reply(body):
        if "tools" in body and not has_jinja:
            return error(500, "tools param requires --jinja flag")
        if body.get("tool_choice") == "required":
            return completion("A good trial is a good trial. " * 50, finish_reason="length")
        message = _choice(response := careful_reply(body))["message"]
        if thinks_aloud:
            message["content"] = f'<think>Perhaps {{"masks": []}}?</think>\n{message["content"]}'
        return response

    return reply
