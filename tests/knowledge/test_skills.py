import json

from appliance.knowledge.skills import read_skills
from tests.scripted import call, prompt_tokens, shell

SKILL = (
    "---\nname: tides\ndescription: Tide tables. Use when: the sea matters.\nlicense: MIT\n---\nRun scripts/tide.sh."
)


def test_a_skill_is_described_then_loaded_and_its_scripts_run_read_only(box, tmp_path):
    box.write({"SKILL.md": SKILL, "scripts/tide.sh": "echo high water"}, tmp_path / "checkout")
    box.write({"scripts/.env": "TOKEN=quokka", ".ssh/config": "Host quokka"}, tmp_path / "checkout")
    box.home.skills.mkdir()
    (box.home.skills / "tides").symlink_to(tmp_path / "checkout")
    script = "/run/appliance/skills/tides/scripts/tide.sh"
    command = shell(f"sh {script}; grep -rs quokka /run/appliance/skills; echo x > {script}")
    box.run(call("load_skill", name="tides"), command, call("load_skill", name="../x"))
    first = json.dumps(box.model.requests[0])
    assert "Use when: the sea matters." in first and "tide.sh" not in first
    loaded, ran, missing = box.model.results()
    assert "/run/appliance/skills/tides" in loaded and "Run scripts/tide.sh." in loaded
    assert ran.startswith("high water") and "Read-only" in ran and "nearest are: tides" in missing
    assert "quokka" not in ran


def test_fifty_skills_fit_a_small_window_and_the_one_that_suits_is_described(box):
    box.configure(context=4096)
    filler = "It has a great many uses around the house and the garden. " * 15
    for name in [*(f"chore-{n}" for n in range(49)), "zither"]:
        box.write({f"{name}/SKILL.md": f"---\ndescription: All about the {name}. {filler}\n---\nGo."}, box.home.skills)
    assert box.run("Done.", task="Tune the zither.").status == "done"
    prompt = box.model.requests[-1]["messages"][-1]["content"]
    assert "All about the zither" in prompt and all(f"chore-{n}" in prompt for n in range(49))
    assert prompt_tokens(box.model.requests[-1]) < 2048


def test_a_bad_skill_is_reported_and_stops_no_other(box):
    saved = "\ufeff" + SKILL.replace("\n", "\r\n")
    bad = {"b/SKILL.md": "No front matter", "c/SKILL.md": "---\nname: ../up\ndescription: x\n---", "d/SKILL.md": SKILL}
    box.write({"a/skill.md": saved} | bad, box.home.skills)
    skills, problems = read_skills(box.home.skills)
    assert [(skill.name, skill.instructions) for skill in skills.values()] == [("tides", "Run scripts/tide.sh.")]
    assert len(problems) == 3
