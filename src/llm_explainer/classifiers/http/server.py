"""Starting the classifier server."""

import os
import socket
from collections.abc import Callable
from typing import Any

from llm_explainer.classifiers.http.protocol import TOKEN_VARIABLE
from llm_explainer.classifiers.loading import DEFAULT_MODEL, Model, load_classifier
from llm_explainer.classifiers.options import ClassifierOptions, ServerOptions
from llm_explainer.core.errors import InputError, first_line
from llm_explainer.core.hosts import is_loopback
from llm_explainer.core.options import Settings
from llm_explainer.inference.openmp import release_helpers

_SHUTDOWN_SECONDS = 5


def serve(model: Model = DEFAULT_MODEL, *, ready: Callable[[str], object] = print, **options: Any) -> None:
    """Serve a Hugging Face classifier until interrupted. `ready` is given a line that ends with its address.

    The options are `host`, `port`, `device`, `precision` and `multi_label`.
    """
    settings = Settings([ServerOptions, ClassifierOptions], options)
    host, port = settings[ServerOptions].host, settings[ServerOptions].port
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    if not token and not is_loopback(host):
        raise InputError(f"other machines can reach {host!r}, so it needs a token; set {TOKEN_VARIABLE}")
    # Listening first shows a port in use at once, and lets early clients wait for the model.
    with _listen(host, port) as listener:
        import uvicorn

        from llm_explainer.classifiers.http.app import create_app
        from llm_explainer.classifiers.neural.huggingface import HuggingFaceClassifier

        classifier = load_classifier(model, **dict(settings[ClassifierOptions]))
        if not isinstance(classifier, HuggingFaceClassifier):
            raise InputError("only a Hugging Face classifier can be served, and no pipeline with steps of its own")
        config = uvicorn.Config(
            create_app(classifier, token),
            access_log=False,
            log_level="warning",
            timeout_keep_alive=60,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        info, address = classifier.info, f"[{host}]" if ":" in host else host
        ready(f"Serving {info.name} ({info.device}, {info.precision}) at http://{address}:{listener.getsockname()[1]}")
        release_helpers()
        uvicorn.Server(config).run(sockets=[listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host}, port {port}: {first_line(error)}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each small answer waits 40 ms
    return listener
