import asyncio
import json
import math
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from appliance.core.chat import ChosenToken, ModelInfo
from appliance.core.config.schema import Config
from appliance.core.errors import ModelError, UsageError
from appliance.core.formats.parsing import parse_toml
from appliance.core.judging import JudgeConfig, JudgeRequest
from appliance.evals.calibration import read_cases
from appliance.inference.judge import at_forks, judge
from tests.box import Box, tree, until
from tests.scripted import Raw, ScriptedModel, delta, shell


@pytest.fixture
def big(box):
    model = ScriptedModel()
    model.configure = lambda text: box.configure(f'[models.big]\nurl = "{model.url}"\n{text}')
    yield model
    model.close()


def chat(box, text, model="r", **more):
    return box.http(
        "POST", "/v1/chat/completions", json={"model": model, "messages": [{"role": "user", "content": text}]} | more
    )


def letters(**chances):
    top = [{"token": letter, "logprob": math.log(chance)} for letter, chance in chances.items()]
    choice = {
        "delta": {"content": "A"},
        "finish_reason": "length",
        "logprobs": {"content": [top[0] | {"top_logprobs": top}]},
    }
    return Raw({"choices": [choice]})


def test_rules_choose_by_kind_and_length_and_caps_last_over_a_restart(box, big):
    rules = 'rules = [{ kind = "run", model = "big" }, { min_tokens = 100, model = "big" }]'
    big.configure(f'[routes.r]\n{rules}\ndefault = "main"\nfallback = "main"\ndaily_requests = {{ big = 2, main = 2 }}')
    assert [chat(box, text).json()["routed"][0]["model"] for text in ("Hi.", "word " * 200)] == ["main", "big"]
    run = box.run(model="r")
    assert run.model == "big" and box.events(run, "routed")[0].choice.reason.startswith("rule 1")
    box.stop()
    assert "its 2 requests for today" in box.events(box.run(model="r"), "routed")[0].choice.reason
    assert (chat(box, "Hi.").status_code, len(big.requests), len(box.model.requests)) == (429, 2, 2)


def test_the_large_model_takes_over_from_a_clean_stage_when_the_check_fails(box, big):
    big.configure('[routes.r]\nescalate = ["main", "big"]')
    big.says(shell("ls; touch right"), "Made it.")
    run = box.run(shell("touch WRONG"), "Made it.", model="r", check="test -e right")
    assert (run.status, run.model, tree(box.workspace)) == ("done", "big", {"right": b""})
    assert "WRONG" not in json.dumps(big.requests) and "the check failed" in box.events(run, "routed")[1].choice.reason
    assert box.run(model="r", check="true").model == "main" and len(big.requests) == 2


def test_an_unsure_judge_goes_to_the_larger_model_and_then_to_a_person(box, big):
    asked = 'judge = { question = "Is it hard?", options = { no = "main", yes = "big" } }'
    big.configure(f'[judge]\nthreshold = 0.7\nlarger = "big"\n[routes.r]\n{asked}\ndefault = "main"')
    box.model.says(letters(A=0.3, B=0.2, The=0.5), letters(A=0.5, B=0.5), letters(A=0.1, B=0.9), "No figures.")
    big.says(letters(A=0.1, B=0.9), letters(A=0.52, B=0.48))
    found = box.client.judge("Well?")
    assert (found.choice, found.model, found.status) == ("no", "big", "accepted")
    assert found.earlier[0].probabilities == pytest.approx({"yes": 0.6, "no": 0.4})
    assert box.cli("judge", "Well?", "yes", "no").returncode == 3
    assert chat(box, "Prove it.").json()["routed"] == [
        {"route": "r", "model": "big", "reason": "the judge said 'yes' at 0.90"}
    ]
    assert "no log probabilities" in box.http("POST", "/v1/judge", json={"question": "?"}).json()["error"]["message"]


def test_options_are_weighed_only_where_they_part():
    def path(**chances):
        return [ChosenToken(token=t, bytes=tuple(t.encode()), logprob=math.log(p)) for t, p in chances.items()]

    paths = {"a": path(a=0.3), "ab": path(a=0.3, b=0.2), "xyz": path(x=0.1, y=0.001, z=0.001)}
    assert at_forks(paths) == pytest.approx({"a": 0.75 * 0.8, "ab": 0.75 * 0.2, "xyz": 0.25})


def test_when_one_option_fails_the_others_are_not_left_running():
    running = []

    async def generate(request):
        if request.dictated == "yes":
            raise ModelError("the worker died")
        running.append(request)
        try:
            yield await asyncio.Event().wait()
        finally:
            running.remove(request)

    async def info():
        return ModelInfo(context=4096, patterns=True)

    async def ask():
        models = {"main": SimpleNamespace(info=info, generate=generate)}
        with pytest.raises(ModelError, match="died"):
            await judge(models, JudgeConfig(), "main", JudgeRequest(question="Well?"))
        return list(running)

    assert asyncio.run(ask()) == []


def test_calibration_counts_what_each_threshold_accepts(box):
    box.write({"cases.csv": '\ufeffMy cases\r\nQuestion;Label\r\n"One; two?";YES\r\n;\r\nTwo?;no\r\nThree?;no\r\n'})
    box.model.says(letters(A=0.04, B=0.96), letters(A=0.35, B=0.65), letters(A=0.85, B=0.15))
    box.start()
    rows = json.loads(box.cli("judge", "calibrate", "cases.csv", "--json").stdout)["thresholds"]
    assert [(row["accepted"], row["wrong"]) for row in rows[2:]] == [(3, 1), (2, 0), (2, 0), (1, 0), (1, 0), (0, 0)]
    box.write({"bad.jsonl": '{"question": "a", "label": "x", "options": ["y", "z"]}'})
    with pytest.raises(UsageError, match=r"line 1.*not among"):
        read_cases(box.workspace / "bad.jsonl", [])


def test_a_pool_takes_the_least_busy_keeps_a_conversation_and_repeats_no_output(box, big):
    big.configure('[routes.r]\npool = ["main", "big"]')
    release = threading.Event()
    box.model.says(lambda _: release.wait(30) and "Slow.")
    box.start()
    with ThreadPoolExecutor() as threads:
        slow = threads.submit(chat, box, "A")
        until(lambda: box.model.requests)
        assert [chat(box, text).json()["routed"][0]["model"] for text in "BCA"] == ["big", "big", "main"]
        release.set()
    assert slow.result().is_success and chat(box, "B").json()["routed"][0]["reason"] == "it has this conversation"
    big.says(Raw({"error": "loading"}, status=503))
    assert chat(box, "B").json()["routed"][0]["model"] == "main"
    box.model.says(Raw(delta(content="Half"), done=False))
    asked, streamed = len(big.requests), chat(box, "B", stream=True).text
    assert streamed.count("Half") == 1 and "broke off" in streamed and len(big.requests) == asked


@pytest.mark.slow
def test_a_run_survives_one_of_two_servers_being_killed(box, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    first, second = servers = [Box(tmp_path / name) for name in "ab"]
    try:
        first.spawn()
        models = [
            f'[models.{n}]\nurl = "{s.client.url}/v1"\nmodel = "main"\napi_key_file = "{s.home.owner_key}"\n'
            for n, s in zip("ab", servers, strict=True)
        ]
        box.configure("".join(models) + '[routes.r]\npool = ["a", "b"]')
        first.model.says(shell("echo 1 >> n"), lambda _: first.process.kill() or "Lost.")
        second.model.says(shell("echo 2 >> n"), "Counted.")
        run = box.run(model="r")
        assert (run.answer, tree(box.workspace)) == ("Counted.", {"n": b"1\n2\n"})
        assert [event.choice.model for event in box.events(run, "routed")] == ["a", "b", "b"]
    finally:
        for server in servers:
            server.stop()
            server.model.close()


@pytest.mark.parametrize(
    ("route", "cause"),
    [
        ('default = "r"', "no .models.r"),
        ('pool = ["m"]\ndefault = "m"', "one of"),
        ('default = "m"\ndaily_tokens = { x = 1 }', "never uses"),
        ('default = "m"\njudge = { question = "?", options = { yes = "m", Yes = "m" } }', "all different"),
        ('pool = ["m", "far"]\n[models.far]\nurl = "http://8.8.8.8/v1"', "private"),
    ],
)
def test_a_wrong_route_is_refused(route, cause):
    with pytest.raises(UsageError, match=cause):
        parse_toml(Config, f'[models.m]\npath = "m"\n[routes.r]\n{route}'.encode(), "config.toml")


def test_what_fails_costs_no_cap_no_judgement_and_no_work(box, big):
    capped = '[routes.r]\ndefault = "big"\ndaily_requests = { big = 1 }'
    big.configure(f'[judge]\nlarger = "big"\n{capped}\n[routes.up]\nescalate = ["main", "big"]')
    big.says(*[Raw({"error": "loading"}, status=503)] * 2)
    box.model.says(letters(A=0.5, B=0.5))
    found = box.client.judge("Well?")
    assert (found.status, found.model) == ("needs_person", "main") and "big failed" in found.doubt
    assert not chat(box, "Hi.").is_success and [chat(box, "Hi.").status_code for _ in "ab"] == [200, 429]
    run = box.run(shell("touch x"), model="up", max_tokens=20)
    assert run.reason.startswith("max_tokens") and (run.model, len(run.staged)) == ("main", 1)


@pytest.mark.parametrize(
    ("model", "config"),
    [
        ("big", 'fallback = "main"'),
        ("r", '[routes.r]\ndefault = "big"\nfallback = "main"'),
        ("r", '[routes.r]\npool = ["big"]\nfallback = "main"'),
        ("r", 'fallback = "main"\n[routes.r]\ndefault = "big"'),
    ],
    ids=["of a model", "of a route", "of a pool", "of a route's model"],
)
def test_a_fallback_takes_over_at_once_with_its_own_profile_and_window(box, big, model, config):
    big.configure(f'context = 65536\nprofile = "plain"\n{config}')
    big.always(Raw(status=503))
    run = box.run(shell("true"), "Done.", model=model)
    assert (run.status, run.model, run.context.window, len(big.requests)) == ("done", "main", 8192, 1)
    assert box.events(run, "briefed")[-1].profile == "standard"
