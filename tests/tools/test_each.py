"""`ask_each` and `move_each`, through a real daemon."""

import csv
import io
import json
import math
import re
import threading

import pytest
from PIL import ExifTags, Image, ImageDraw

from appliance.core.chat import ChosenToken, TokenChance
from appliance.core.formats.globs import matches
from appliance.core.tool import ToolError
from appliance.fields.locating import Locator, lines_of
from appliance.fields.rivals import rival
from appliance.tools.each.destinations import LackingError, Template
from tests.box import tree, until
from tests.documents.samples import pdf
from tests.scripted import Raw, call, delta

FIELDS = {"sender": "Who sent it", "date": {"type": "date"}, "total": "The amount due"}
ASK = call("ask_each", files="in/*", fields=FIELDS)
SUM = call("query_table", path="/tmp/each.csv", sql="select sum(total) from t")


def bill(sender, date, total):
    return f"From: {sender}\nDate: {date}\nTotal: {total}\n"


BILLS = {
    "in/a.txt": bill("Gas Co", "14 March 2026", "1.240,50 €"),
    "in/b.pdf": pdf("From: GAS CO", "Date: 2026-04-02", "Total: EUR 9.50"),
    "in/c.txt": "From: Water\nNothing is due.",
}
PLAIN_BILLS = {path: text for path, text in BILLS.items() if path.endswith(".txt")}


def copies_out(body):
    found = re.findall(r"(From|Date|Total): (.*)", str(body["messages"][-1]["content"]))
    return json.dumps({{"From": "sender"}.get(label, label.lower()): value for label, value in found})


def side_calls(box):
    return [body for body in box.model.requests if "response_format" in body]


def run(box, *replies, reads=copies_out, **options):
    script = iter(replies)
    box.model.always(lambda body: reads(body) if "response_format" in body else next(script, "Done."))
    return box.run(**options)


def saved(box, name="t.csv"):
    return {row["path"]: row for row in csv.DictReader(io.StringIO((box.workspace / name).read_text()))}


def test_files_are_sorted_by_what_they_say_and_one_that_lacks_a_value_stays_and_is_named(box):
    box.write(BILLS)
    run(box, ASK, call("move_each", table="/tmp/each.csv", destination="Bills/{sender}/{date:%Y}/{date} {name}"))
    moved = {"Bills/Gas Co/2026/2026-03-14 a.txt", "Bills/Gas Co/2026/2026-04-02 b.pdf"}
    assert tree(box.workspace).keys() == {*moved, "in/c.txt"}
    assert "1 stay, since they lack `date`: in/c.txt" in box.model.results()[1]


def test_a_sum_counts_copies_once_and_the_answer_names_what_it_lacks(box):
    unclear = {"in/d.txt": bill("Bank", "2026-01-01", "1.250"), "in/e.pdf": b"%PDF-1.4 broken"}
    box.write(BILLS | unclear | {"in/a (1).txt": BILLS["in/a.txt"]})
    answer = run(box, ASK, SUM, "It is 1250.").answer
    assert box.model.results()[1].startswith("sum(total) = 1250\n")
    assert [name for name in ("a (1).txt", "c.txt", "d.txt", "e.pdf", "b.pdf") if name not in answer] == ["b.pdf"]
    assert len(side_calls(box)) == 4


def test_a_field_with_the_name_of_a_free_fact_still_names_the_rows_that_lack_it(box):
    box.write({"in/a.txt": "Size 12", "in/b.txt": "Nothing"})
    asking = call("ask_each", files="in/*", fields={"size": {"type": "number"}})
    summing = call("query_table", path="/tmp/each.csv", sql="select sum(size) from t")
    run(box, asking, summing, reads=lambda body: json.dumps({"size": "12" if "Size 12" in str(body) else ""}))
    assert "in/b.txt" in box.model.told()[1]


def test_files_with_awkward_names_are_read_counted_and_moved(box):
    names = ["-rf.txt", '=a,"b"\n.txt', "caf\udce9.txt", "[1] {x}.txt"]
    box.write({name: bill("Gas", "2026-01-01", f"{at}.50") for at, name in enumerate(names)})
    moving = call("move_each", table="/tmp/each.csv", destination="{sender}/", where="total > 0")
    run(box, call("ask_each", files="*", fields=FIELDS), SUM, moving)
    assert box.model.results()[1] == "sum(total) = 8"
    assert tree(box.workspace).keys() == {f"Gas/{name}" for name in names}


def test_a_figure_must_stand_in_the_document_and_a_choice_among_the_options(box):
    box.write({"in/a.txt": "Total 12.00"})
    fields = {"total": {"type": "number"}, "kind": {"options": ["bill"]}, "about": "Its subject"}
    said = json.dumps({"total": "13.00", "kind": "poem", "about": "=a payment"})
    run(box, call("ask_each", files=["in/a.txt"], fields=fields, save="t.csv"), reads=lambda _: said)
    assert [saved(box)["in/a.txt"][name] for name in fields] == ["", "", "'=a payment"]
    assert side_calls(box)[0]["response_format"]["json_schema"]["schema"]["properties"]["kind"]["enum"] == ["bill", ""]


def test_a_repeat_asks_only_about_new_content_and_new_fields(box):
    box.write(BILLS)
    run(box, ASK)
    box.write({"in/c.txt": "From: Bank"})
    run(box, ASK, call("ask_each", files="in/a.txt", fields=FIELDS | {"iban": "The account"}))
    asked = [list(body["response_format"]["json_schema"]["schema"]["properties"]) for body in side_calls(box)]
    assert asked[3:] == [list(FIELDS), ["iban"]]


def test_with_no_fields_it_gives_the_free_facts_and_asks_no_model(box):
    exif, photo = Image.Exif(), io.BytesIO()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2019:07:14 16:20:00"
    Image.new("RGB", (8, 8)).save(photo, "JPEG", exif=exif)
    box.write({"a.JPG": photo.getvalue(), "a 2.jpg": photo.getvalue(), "old/b.jpg": b"x", "notes.txt": "x"})
    run(box, call("ask_each", files="*.jpg", save="t.csv"))
    facts = {path: (row["taken"], row["copy_of"]) for path, row in saved(box).items()}
    assert facts == {"a.JPG": ("2019-07-14 16:20", ""), "a 2.jpg": ("2019-07-14 16:20", "a.JPG")}
    assert "1 more in the folders below" in box.model.results()[0]
    assert not side_calls(box)


def test_a_model_that_sees_gets_the_photo(box):
    box.configure(model=f'url = "{box.model.url}"\nvision = true')
    photo = io.BytesIO()
    Image.new("RGB", (8, 8), "red").save(photo, "PNG")
    box.write({"a.png": photo.getvalue()})
    asking = call("ask_each", files="a.png", fields={"colour": "Its colour"}, save="t.csv")
    run(box, asking, reads=lambda body: json.dumps({"colour": body["messages"][-1]["content"][0]["type"]}))
    assert saved(box)["a.png"]["colour"] == "image_url"


def test_after_a_restart_the_call_goes_on_where_it_was(box):
    box.write({f"in/{number}.txt": bill("Gas", "2026-01-01", f"{number}.00") for number in (1, 2, 3)})
    restarted, script = threading.Event(), iter([ASK, SUM])

    def model(body):
        if "response_format" not in body:
            return next(script, "Done.")
        assert "3.00" not in str(body) or restarted.wait(60)
        return copies_out(body)

    box.model.always(model)
    started = box.client.start("Add up.", workspace="files")
    until(lambda: sum(b"remark" in file.read_bytes() for file in box.home.document_cache.glob("[!t]*")) == 2)
    box.stop()
    restarted.set()
    box.client.wait(started.id)
    assert box.model.results()[1] == "sum(total) = 6"
    assert len(side_calls(box)) <= 4


def test_it_tells_its_progress_and_stops_at_the_runs_limit_on_tokens(box):
    box.write({f"in/{number}.txt": bill("Gas", number, "1.00") * 50 for number in range(30)})
    ended = run(box, ASK, max_tokens=6000)
    assert (ended.reason_code, ended.steps) == ("max_tokens", 1)
    assert len(side_calls(box)) < 15
    assert [event.text for event in box.events(ended, "noted")][-1] == "ask_each: 30 of 30"


def reads_with_doubt(body):
    if "Cash" not in str(body["messages"]):
        return copies_out(body)
    tokens = [{"token": text, "logprob": 0} for text in ('{"total": "', "50", '.00"}')]
    tokens[1] |= {"logprob": math.log(0.6), "top_logprobs": [{"token": "12", "logprob": math.log(0.4)}]}
    chunk = delta("stop", content='{"total": "50.00"}')
    chunk["choices"][0]["logprobs"] = {"content": tokens}
    return Raw(chunk)


def test_a_sum_names_a_value_that_the_model_nearly_read_otherwise(box):
    box.write({"in/a.txt": "Total 12.00\nCash 50.00"})
    answer = run(box, ASK, SUM, "It is 50.", reads=reads_with_doubt).answer
    assert "`total` is in doubt in 1 document: in/a.txt (50.00 could also be 12.00)" in answer


def test_a_sum_over_only_the_sure_values_names_those_that_it_leaves_out(box):
    box.write({"in/a.txt": "Total 12.00\nCash 50.00", "in/b.txt": "Total: 3.00"})
    sure = call("query_table", path="/tmp/each.csv", sql="select sum(total) from t where total_doubt is null")
    answer = run(box, ASK, sure, "It is 3.", reads=reads_with_doubt).answer
    assert "This leaves out 1 document with a value for `total`: in/a.txt" in answer


def test_a_sum_names_the_files_beside_those_that_a_glob_took(box):
    box.write(BILLS)
    answer = run(box, call("ask_each", files="in/*.txt", fields=FIELDS), SUM, "That much.").answer
    assert "1 more in the same folders were not taken: in/b.pdf" in answer


def test_one_table_that_is_named_is_left_to_query_table(box):
    box.write({"bills.csv": "month,total\nMay,1\nJune,2\n"})
    run(box, *(call("ask_each", files=files, fields=FIELDS) for files in ("./bills.csv", "*.csv")))
    named, globbed = box.model.told()
    assert named.startswith("Error: bills.csv is a table")
    assert "has a row for each of 1 files" in globbed


def test_the_indexed_documents_behind_a_sum_are_the_answers_sources(box):
    box.write(BILLS | {"in/d.txt": bill("Bank", "2026-01-01", "7.00")})
    box.configure(f'[collections.papers]\npath = "{box.workspace}"\n[embedding]\nmodel = "absent"')
    box.client.index(wait=30)
    gas = call("query_table", path="/tmp/each.csv", sql="select sum(total) from t where sender != 'Bank'")
    done = run(box, ASK, gas, "1250", task="What is the total?", ask=True, workspace=None)
    assert [(each.source, each.checked) for each in done.sources] == [("in/a.txt", True), ("in/b.pdf", True)]


def test_a_query_that_names_no_table_is_told_so(box):
    box.write(PLAIN_BILLS)
    run(box, ASK, call("query_table", path="/tmp/each.csv", sql="select sum(total)"), "No.")
    assert "The query has no FROM" in box.model.results()[1]


@pytest.mark.parametrize(
    ("other", "chance", "doubt"), [("50", 0.3, "50.00"), ("50", 0.02, ""), ("RM", 0.6, ""), ("1", 0.5, "")]
)
def test_only_a_likely_other_value_is_a_doubt_and_not_another_way_to_write_the_same(other, chance, doubt):
    rivals = (TokenChance(token=other, logprob=math.log(chance)),)
    tokens = [ChosenToken(token=text, logprob=0) for text in ('{"total":"', "12", '.00"}')]
    tokens[1] = ChosenToken(token="12", logprob=math.log(1 - chance), top_logprobs=rivals)
    assert rival(tokens, "total", {"50.00": "50.00", "19.00": "19.00"}, digits_only=True) == doubt


def test_any_table_of_paths_can_be_moved_in_part_and_nothing_is_overwritten(box):
    box.write(
        {"t.csv": "Path;Size;To\na;1;x\nb;20;x\nc;30;x\nd;40;y\n", "y.txt": "kept"} | {name: name for name in "abcd"}
    )
    run(box, call("move_each", table="t.csv", destination="{to}.txt", where="size > 9"))
    files = tree(box.workspace)
    assert (files["x.txt"], files["y.txt"], {"a", "c", "d"} <= files.keys()) == (b"b", b"kept", True)


def test_saving_in_the_workspace_and_moving_obey_the_rules_for_writing_and_moving(box):
    box.configure('[permissions]\ndeny = ["move"]\nask = ["write_file"]')
    box.write({"in/a.txt": "a", "mine.csv": "x,y\n1,2"})
    moving = call("move_each", table="/tmp/each.csv", destination="out/")
    calls = [call("ask_each", files="in", save=name) for name in ("", "mine.csv", "t.csv")]
    waiting = run(box, calls[0], moving, *calls[1:])
    assert [told[:13] for told in box.model.told()[1:]] == ["Error: Denied", "Error: mine.c"]
    assert waiting.question.call.arguments["path"] == "t.csv"


def test_a_workflows_step_gives_the_same_rows(box):
    step = '[[steps]]\nname = "bills"\neach = "files:in/*.txt"\nfields.total.type = "number"'
    box.write({"workflows/w.toml": step}, box.home.config)
    box.write(BILLS)
    rows = json.loads(run(box, workflow="w").answer)
    assert {row["path"]: row["total"] for row in rows} == {"in/a.txt": "1240.50", "in/c.txt": ""}


@pytest.mark.parametrize(
    ("template", "value", "path"),
    [
        ("{v}/", "../../etc", "etc/a.b.pdf"),
        ("x/{v}/{name}", ".git", "x/git/a.b.pdf"),
        ("{V} {stem}.{ext}", "A/B\n{name}\u202e", "A B {name} a.b.pdf"),
        ("{v}{ext}", "14.03.2026", "2026-03-14.pdf"),
        ("{v:%Y/%m}/{name}{ext}", "2019-07-14 16:20", "2019/07/a.b.pdf"),
        ("{v}/", "é" * 200, "é" * 50 + "/a.b.pdf"),
    ],
)
def test_a_value_keeps_its_place_in_the_path(template, value, path):
    assert Template(template, {"v": [value]}).destination("in/a.b.pdf", 0) == path


@pytest.mark.parametrize(("template", "value"), [("{v}/", ".."), ("{v:%Y}/", "soon"), ("{v}/", "03/04/2026")])
def test_a_value_that_makes_no_sure_name_is_lacking(template, value):
    with pytest.raises(LackingError):
        Template(template, {"v": [value]}).destination("a.pdf", 0)


def test_a_doubt_is_named_once_however_its_column_is_spelt():
    template = Template("{date:%Y}/{date} {name}", {"Date": ["2026-04-03"], "Date_doubt": ["or 4 March"]})
    assert template.doubts(0) == ["or 4 March"]


def test_the_other_dates_of_a_column_settle_one_with_two_readings():
    assert Template("{v}/", {"v": ["03/04/2026", "25/04/2026"]}).destination("a", 0) == "2026-04-03/a"


@pytest.mark.parametrize("template", ["{sender}/{name}", "{v.__class__}/", "{v/{name}", "Bills/{v}"])
def test_a_template_that_is_unclear_is_refused(template):
    with pytest.raises(ToolError):
        Template(template, {"v": ["x"]})


@pytest.mark.parametrize(
    ("glob", "path", "found"),
    [
        ("*.pdf", "A.PDF", True),
        ("*", "a/b", False),
        ("a/**/c", "a/c", True),
        ("**", "a/b/c", True),
        ("**", "a/.b/c", False),
    ],
)
def test_a_wildcard_is_a_shells(glob, path, found):
    assert matches(glob, path) == found


def test_the_rows_of_the_table_can_be_counted_and_summed_through_a_subquery(box):
    box.write({"in/a.txt": bill("A", "2026-01-01", "6.50"), "in/copy.txt": bill("A", "2026-01-01", "6.50")})
    queries = ("select count(*) as n from t", "select sum(total) as n from (select * from t)")
    run(box, ASK, *(call("query_table", path="/tmp/each.csv", sql=sql) for sql in queries))
    assert [told.splitlines()[0] for told in box.model.told()[1:]] == ["n = 1", "n = 6.5"]


def test_a_sum_keeps_its_caveats_when_other_work_follows(box):
    box.write(PLAIN_BILLS)
    done = run(box, ASK, SUM, call("write_file", path="sum.txt", content="1250"), "1250.")
    assert "in/c.txt" in done.answer


def test_a_time_of_day_does_not_settle_an_amount_with_two_readings():
    found = Locator(list(lines_of("Summe 1.250 EUR\nUhrzeit 14.30 Uhr"))).find("number", "1.250")
    assert set(found.readings.values()) == {"1.25", "1250"}


@pytest.mark.parametrize(
    ("text", "said", "value", "is_doubted"),
    [("Total due - £45.10", "45.10", "45.1", False), ("Refund 17.40", "-17.40", "17.4", True)],
)
def test_a_dash_is_no_sign_and_another_sign_is_a_doubt(text, said, value, is_doubted):
    found = Locator(list(lines_of(text))).find("number", said)
    assert (set(found.readings.values()), bool(found.rival)) == ({value}, is_doubted)


def test_a_long_document_says_that_it_was_shown_in_part(box):
    box.write({"in/long.txt": "".join(f"Clause {number} holds.\n" for number in range(3000))})
    run(box, ASK)
    assert "read only in part" in box.model.told()[0]


@pytest.mark.parametrize(("template", "path"), [("{role}/", "dev/a.txt"), ("{ext}/{name}{ext}", "txt/Ann.txt")])
def test_a_file_keeps_its_ending_beside_a_field_called_name(template, path):
    assert Template(template, {"name": ["Ann"], "role": ["dev"]}).destination("cv/a.txt", 0) == path


def test_a_field_may_be_described_as_in_a_json_schema(box):
    box.write(PLAIN_BILLS)
    run(box, call("ask_each", files="in/a.txt", fields={"total": {"type": "integer", "description": "The sum"}}))
    assert "1240.50" in box.model.told()[0]


def test_a_workflows_prompt_is_put_again_only_for_what_has_changed(box):
    step = '[[steps]]\nname = "kinds"\neach = "files:in/*.txt"\nprompt = "Which kind? {item.text}"'
    box.write({"workflows/w.toml": step}, box.home.config)
    box.write(BILLS)
    box.model.always("old")
    box.run(workflow="w")
    box.write({"in/c.txt": "Another letter"})
    box.model.always("new")
    assert [each["result"] for each in json.loads(box.run(workflow="w").answer)] == ["old", "new"]
    box.write({"AGENTS.md": "Answer in French."})
    assert [each["result"] for each in json.loads(box.run(workflow="w").answer)] == ["new", "new"]


@pytest.mark.slow
def test_a_model_that_sees_gets_the_photos_of_a_collection(box):
    blank, worded = Image.new("RGB", (8, 8), "red"), Image.new("RGB", (600, 200), "white")
    ImageDraw.Draw(worded).text((20, 60), "Total due 48.20", "black", font_size=60)
    blank.save(box.workspace / "a.png")
    worded.save(box.workspace / "b.png")
    papers = f'[collections.papers]\npath = "{box.workspace}"\nfields.seen.options = ["image_url", "text"]'
    box.configure(f'{papers}\n[embedding]\nmodel = "absent"', model=f'url = "{box.model.url}"\nvision = true')
    asking = call("ask_each", files="*.png", fields={"seen": "Its colour"})

    def reads(body):
        return json.dumps({"seen": "image_url" if "image_url" in str(body["messages"]) else "text"})

    box.model.always(reads)
    until(lambda: box.client.query("select seen from papers").rows == ({"seen": "image_url"},))
    run(box, asking, reads=reads, ask=True, workspace=None)
    assert "papers/a.png,image_url" in box.model.results()[0]
    assert "papers/b.png,image_url" in box.model.results()[0]


@pytest.mark.slow
def test_a_condition_chooses_among_the_rows_of_one_path(box):
    box.write({"a.txt": "a", "t.csv": "path,kind\na.txt,bill\na.txt,letter\n"})
    run(box, call("move_each", table="t.csv", destination="{kind}/", where="kind = 'bill'"))
    assert tree(box.workspace).keys() == {"bill/a.txt", "t.csv"}
