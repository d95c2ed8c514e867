"""inspect-ai's CPU per request, without its start-up. Runs in the peer's environment, for overhead.py."""

import sys
import time

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import get_model
from inspect_ai.scorer import match


def evaluate(url, count, concurrency, folder):
    samples = [Sample(input=f"Which colour is thing {i}?", target="A") for i in range(count)]
    model = get_model("openai-api/local/x", base_url=url, api_key="none")
    task = Task(dataset=samples, scorer=match())
    [log] = eval(task, model=model, max_connections=concurrency, log_dir=folder, display="none")
    assert log.results and log.results.completed_samples == count, log.error


if __name__ == "__main__":
    url, count, concurrency, folder = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
    evaluate(url, 10, concurrency, folder)
    began = time.process_time()
    evaluate(url, count, concurrency, folder)
    print((time.process_time() - began) / count)
