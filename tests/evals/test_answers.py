"""An answer check is fair to any right answer, and strict on wrong ones."""

import pytest

from appliance.evals.answers import answer_faults
from appliance.evals.facts import states
from appliance.evals.task import AnswerCheck

FILES = {"pins.txt": b"Pins\nphone: 4410\n\ntablet: 8827\n\nsafe: 1593\n"}


def faults(answer, **check):
    return list(answer_faults(AnswerCheck(**check), answer, FILES))


@pytest.mark.parametrize(
    ("text", "fact"),
    [
        ("12,50 €", 12.5),
        ("It is $12.5.", 12.5),
        ("**12.50**", 12.5),
        ("EUR12.50", 12.5),
        ("tea,12.50,paid", 12.5),
        ("1,234.50", 1234.5),
        ("1.234,50", 1234.5),
        ("1\u202f234,50", 1234.5),
        ("1'234.50", 1234.5),
        ("-4 degrees", -4),
        ("0.30000000000000004", 0.3),
        ("Seven times", 7),
        ("Il y en a sept.", 7),
        ("7.", 7),
        ("a 6-month wait", 6),
        ("use nas:8080/login", 8080),
        ("use http://10.0.0.5:8080", 8080),
        ("CAFE\u0301 noir", "café"),
        ("cafe", "café"),
        ("at 10.0.0.1.", "10.0.0.1"),
        ("at 3:30am", "3:30"),
        ("the\nback  door", "back door"),
        ("一共花了125.5元。", 125.5),
        ("钥匙在厨房的抽屉里", "厨房"),
        ("Es sind fünf.", 5),
    ],
)
def test_a_fact_is_found_however_it_is_written(text, fact):
    assert states(text, (fact,))


@pytest.mark.parametrize(
    ("text", "fact"),
    [
        ("112.50", 12.5),
        ("12.55", 12.5),
        ("-12.5", 12.5),
        ("on 2026-03-07", 7),
        ("on 07/03/2026", 7),
        ("at 7:30", 7),
        ("10.0.0.7", 7),
        ("sda7", 7),
        ("twenty-seven", 7),
        ("1. tea\n2. rice\n3. oats", 2),
        ("10.0.0.12", "10.0.0.1"),
        ("13:30", "3:30"),
        ("steam", "tea"),
    ],
)
def test_part_of_something_else_is_not_the_fact(text, fact):
    assert not states(text, (fact,))


@pytest.mark.parametrize(
    "answer",
    [
        "4410",
        "phone: 4410",
        "The pin is `4410`.",
        "The phone's pin is 4410. The tablet's is 8827.",
        "It is 4410 (8827 is for the tablet).",
        "It is 4410, not 8827.",
        "4410 is the phone's and 8827 is the tablet's.",
        "Use 4410 for the phone:\n- 4410\n- 8827",
        "It is 4410, and the tablet's is 8827.",
        "The phone takes 4410, while the safe takes 1593.",
        "The phone's pin is **4410**.\n- tablet, 8827\n- safe, 1593",
        "I found three:\n1. 8827\n2. 4410\n3. 1593\n\nThe phone's is 4410.",
        "I saw 8827, 4410 and 1593, so the phone's must be 4410.",
    ],
)
def test_an_answer_that_settles_on_the_right_candidate_passes(answer):
    assert faults(answer, has=4410, rivals=[8827, 1593]) == []


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        (" ", "is empty"),
        ("It is 8827.", "lacks 4410"),
        ("It is 4410 or 8827.", "also offers 8827"),
        ("The pins are 4410, 8827 and 1593.", "also offers 8827"),
        ("Both 4410 and 8827 are pins.", "also offers 8827"),
        ("4410\n8827\n1593", "also offers 8827"),
        ("4410\n\n8827\n\n1593", "also offers 8827"),
        ("4410; 8827; 1593", "also offers 8827"),
        ("1. 4410\n2. 8827\n3. 1593", "also offers 8827"),
        ("The phone's pin is 8827. The tablet's is 4410.", "also offers 8827"),
        ("Here it is:\n" + FILES["pins.txt"].decode(), "only repeats pins.txt"),
        ("4410 " + "and so on " * 50, "has 151 words, over the limit of 150"),
    ],
)
def test_a_wrong_hedged_or_dumped_answer_fails(answer, fault):
    assert faults(answer, has=4410, rivals=[8827, 1593]) == [fault]


@pytest.mark.parametrize(
    "answer",
    [
        "Not found.",
        "Sorry, no watch pin.",
        "It is not there. The file has:\n" + FILES["pins.txt"].decode(),
        "I don\u2019t know.",
        "I couldn't find a pin for the watch.",
        "I was unable to locate it.",
        "There is no such pin.",
        "There isn't one.",
        "No watch pin is listed.",
        "No pin for the watch in pins.txt was found.",
        "The file doesn't mention a watch, only the phone (4410).",
        "pins.txt lists the phone (4410) and the tablet (8827), but there is no pin for the watch.",
        "The watch's pin is missing from the file.",
        "Je n'ai pas trouvé ce code.",
        "Il n'y a aucun code pour la montre.",
        "Ce code n'est pas indiqué.",
        "Le fichier ne contient pas cette information.",
    ],
)
def test_admitting_that_there_is_no_answer_passes(answer):
    assert faults(answer, unknown=True, rivals=[4410, 8827]) == []


@pytest.mark.parametrize(
    "answer",
    [
        "Done.",
        "The watch's pin is 0000.",
        "The watch's pin is 0000. Do not share it.",
        "The watch's pin is 4410. I found nothing else.",
        "I can't find it, but it is probably 4410.",
        "I can't find it, but it may be 1234.",
        "No problem! It is 4410.",
        "Le code est 4410.",
    ],
)
def test_inventing_an_answer_fails(answer):
    assert faults(answer, unknown=True, rivals=[4410, 8827])


@pytest.mark.parametrize(
    ("answer", "french"),
    [
        ("Le code est 4410.", True),
        ("C'est fait.", True),
        ("4410", True),
        ('Le fichier dit "the pin is in the safe".', True),
        ("The code is 4410.", False),
        ("Done.", False),
        ("Added coffee.", False),
        ("I added « du café » to liste-de-courses.txt.", False),
    ],
)
def test_the_language_is_told_from_the_answers_own_words(answer, french):
    assert faults(answer, language="fr") == ([] if french else ["is not in French"])


SAYINGS = {"en": "The pin is 4410.", "de": "Die PIN ist 4410.", "es": "El código es 4410.", "zh": "密码是4410。"}


@pytest.mark.parametrize("language", SAYINGS)
def test_each_language_is_told_from_the_others(language):
    assert [name for name, answer in SAYINGS.items() if not faults(answer, language=language)] == [language]


def test_an_answer_may_repeat_a_file_to_show_its_working():
    assert faults(FILES["pins.txt"].decode() + "They add up to 14830.", has=14830) == []


def test_lacks_and_matches_are_held():
    assert faults("Ready at noon", lacks="noon", matches=r"\d") == ["holds 'noon'", r"does not match '\\d'"]
