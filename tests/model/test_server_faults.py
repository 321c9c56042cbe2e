"""What a real vLLM server cannot be made to do on demand, shown by a stand-in."""

import json
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle, islice
from threading import Thread

import pytest
from benchmarks.models.serving import free_port

from model.ballots import ADAPTER_WEIGHTS, PRIMARY_WEIGHTS, Ballot
from prism_core.errors import Breach, Fault
from prism_jobs.model.encoding import Encoder
from prism_jobs.voting import canaries, vllm
from prism_jobs.voting.server import served_name
from prism_jobs.voting.tickets import STEERED
from support import PVE, history


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send(200, {"data": [{"id": name} for name in self.server.models]})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        answer = self.server.answer(request)
        self.send(self.server.spoil(request, answer) or 200, answer)

    def send(self, status, answer):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *arguments):
        pass


class StandIn(ThreadingHTTPServer):
    """Writes the test after the prompts in `loud`, and an office visit over and over after any other."""

    request_queue_size = 256

    def __init__(self, ballot):
        super().__init__(("127.0.0.1", 0), Handler)
        self.encoder, self.requests = Encoder.load(ballot.primary), []
        self.models = [served_name(ballot.step(), role) for role in ("primary", "adapter")]
        self.loud = json.loads((ballot.gate / canaries.FILE).read_text())["fire"]
        self.spoil = lambda request, answer: None  # may change the answer, or return an HTTP status
        self._test, self._visit = (self.encoder.row(row) for row in history(*PVE["test"], ""))

    def answer(self, request):
        prompt, count = request["prompt"], request["max_tokens"]
        row = self._test if prompt in self.loud else self._visit
        start = prompt[::-1].index(self.encoder.row_end[-1])
        tokens = list(islice(cycle(row), start, start + count))
        return {
            "model": request["model"],
            "choices": [{"token_ids": tokens, "logprobs": {"token_logprobs": [-1.0] * count}}],
            "usage": {"prompt_tokens": len(prompt), "completion_tokens": count},
        }


@pytest.fixture
def ballot(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(vllm, "PAUSE_SECONDS", 0.01)
    ballot = Ballot(trained, tmp_path)
    ballot.ask(STEERED, enumerate(ballot.histories[:3]))
    return ballot


@pytest.fixture
def server(ballot):
    with StandIn(ballot) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        ballot.server = f"http://127.0.0.1:{server.server_port}"
        server.loud.append(server.encoder.prompt(ballot.histories[1], 10))
        yield server
        server.shutdown()


SOUND = {"asked": 7, "fired": [1, -3]}


def tokens(answer):
    return answer["choices"][0]["token_ids"]


def cut(request, answer):
    del tokens(answer)[-1]
    answer["usage"]["completion_tokens"] -= 1


def end_token(request, answer):
    tokens(answer)[1] = request["stop_token_ids"][0]


def refusal(request, answer):
    answer["error"] = f"bad input: {request['prompt']}"
    return 400


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (cut, "cut a budget"),
        (end_token, "told not to"),
        (lambda request, answer: answer.update(model="another"), "from another model"),
        (lambda request, answer: answer["usage"].update(prompt_tokens=5), "read 5 tokens"),
        (lambda request, answer: answer["choices"][0].update(token_ids=None), "without token ids"),
        (lambda request, answer: answer["choices"][0]["logprobs"].update(token_logprobs=[None]), "not a number"),
        (lambda request, answer: 404, "serves without the run's adapter"),
        (refusal, "HTTP 400; check its version and options$"),
    ],
)
def test_a_wrong_answer_is_a_fault_and_not_silence(ballot, server, spoil, cause):
    server.spoil = spoil
    with pytest.raises(Fault, match=cause):
        ballot.vote()


@pytest.mark.parametrize(("model", "cause"), [(0, "serves other weights"), (1, "serves without the run's adapter")])
def test_a_server_with_other_models_is_shown_no_prompt(ballot, server, model, cause):
    server.models[model] += "0"
    with pytest.raises(Fault, match=cause):
        ballot.vote()
    assert not server.requests


def test_a_server_that_stays_away_is_given_up(ballot, monkeypatch):
    monkeypatch.setattr(vllm, "PATIENCE_SECONDS", 0.1)
    ballot.server = f"http://127.0.0.1:{free_port()}"
    with pytest.raises(Fault, match=r"gave no vote for 0.1 seconds \(NewConnectionError\)"):
        ballot.vote()


def test_a_server_that_one_prompt_keeps_killing_is_given_up(ballot, server, monkeypatch):
    monkeypatch.setattr(vllm, "PATIENCE_SECONDS", 0.5)
    server.spoil = lambda request, answer: 500 if request["prompt"] == server.loud[-1] else None
    with pytest.raises(Fault, match=r"gave no vote .*HTTP 500"):
        ballot.vote()


def test_after_an_interruption_the_canaries_go_first_and_no_vote_is_lost(ballot, server):
    def away_once(request, answer):
        if request["prompt"] == server.loud[-1] and not failed:
            failed.append(len(server.requests))
            return 503
        return None

    failed, server.spoil = [], away_once
    assert ballot.vote() == SOUND
    after = [request["prompt"] for request in server.requests[failed[0] :]]
    assert after.index(server.loud[0]) < after.index(server.loud[-1])


def test_an_adapter_lost_without_an_interruption_is_found_at_the_end(ballot, server):
    with pytest.raises(Fault, match="adapter did not load"):
        ballot.vote(lambda share: server.loud.clear())


def test_a_banned_token_that_a_request_had_no_room_for_is_never_kept(ballot, server, monkeypatch):
    monkeypatch.setattr(vllm, "MAX_BANNED", 1)
    engine = ballot.engine()
    prompt, header = engine.prompt(ballot.histories[0]), engine.banned[-1]
    [expected] = engine.continuations([prompt])

    def header_unless_banned(request, answer):
        assert len(request["stop_token_ids"]) == 1
        if header not in request["stop_token_ids"]:
            tokens(answer)[2] = header

    server.spoil = header_unless_banned
    assert engine.continuations([prompt])[0].tokens == expected.tokens
    assert server.requests[-1]["stop_token_ids"] == [header]


def test_little_is_written_past_a_fire(ballot, server):
    assert ballot.engine().fires([server.loud[-1]]) == [True]
    [request] = server.requests
    assert request["max_tokens"] < 5 * server.encoder.row_limit


def test_little_is_written_past_rows_that_run_on(ballot, server):
    def loop(request, answer):
        tokens(answer)[:] = server.encoder.text("x") * request["max_tokens"]

    server.spoil, engine = loop, ballot.engine()
    [written] = engine.continuations([engine.prompt(ballot.histories[0])])
    assert len(written.rows) == 10
    assert sum(request["max_tokens"] for request in server.requests) < 1.3 * len(written.tokens)


def test_voting_through_a_server_takes_no_weights_no_torch_and_no_proxy(ballot, server, monkeypatch):
    step = ballot.step()
    (ballot.primary / PRIMARY_WEIGHTS).unlink()
    (ballot.adapter / ADAPTER_WEIGHTS).unlink()
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    program = """
import pathlib, sys
from prism_core.steps import Step
from prism_core.store import open_store
from prism_jobs.execute import execute
execute(Step.model_validate_json(sys.argv[1]), open_store(sys.argv[2]), pathlib.Path("scratch"))
assert not {"torch", "transformers"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program, step.model_dump_json(), ballot.root], cwd=ballot.folder, check=True)
    assert json.loads((ballot.root / step.folder / "fires.json").read_text()) == SOUND


def test_a_changed_tokenizer_is_refused(ballot, server, monkeypatch):
    step = ballot.step()
    monkeypatch.setattr(ballot, "step", lambda: step)
    (ballot.primary / "tokenizer.json").write_text("{}")
    with pytest.raises(Breach, match=r"tokenizer\.json is refused"):
        ballot.vote()
