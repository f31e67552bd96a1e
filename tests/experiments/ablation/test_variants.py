import pytest

from envsim import InputError, load_task
from envsim.config.schema import build
from experiments.ablation.plan import plan
from experiments.ablation.study import Study, load_study
from experiments.config import load_config


def study(*variants, **rest):
    named = [{"name": name} | variant for name, variant in zip("abc", variants, strict=False)]
    return build(Study, {"seeds": 1, "variants": named} | rest)


def test_a_typed_task_holds_for_every_variant_and_each_keeps_its_own_settings():
    variants = {"config": "default"}, {"config": "gnn"}, {"train": {"task.payload.mass": 9}}
    trials = plan(study(*variants, train={"task": "paper", "ppo.iterations": 5}), task="floor")
    own = {}, {"observation.kind": "neighbours"}, {"payload.mass": 9}
    assert [trial.task for trial in trials] == [load_task("floor", changes) for changes in own]


def test_a_studys_task_file_lies_beside_it(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/heavy.yaml").write_text("payload.mass: 9")
    (tmp_path / "mine/study.yaml").write_text("{train: {task: heavy.yaml, task.dt: 0.05}, variants: [{name: a}]}")
    assert plan(load_study("mine/study.yaml")[1])[0].task == load_task("paper", {"payload.mass": 9, "dt": 0.05})


@pytest.mark.parametrize(
    ("options", "preset"), [([], "studies"), (["--recipe", "table1"], "table1"), (["--task", "floor"], "floor")]
)
def test_studies_have_a_budget_of_their_own_and_other_recipes_keep_theirs(popt, monkeypatch, options, preset):
    planned = []

    def stop(jobs, at_once):
        planned.extend(job.source.ppo for job in jobs)
        raise KeyboardInterrupt

    monkeypatch.setattr("experiments.ablation.runner.run_jobs", stop)
    popt("ablate", "--study", "reward", "--seeds", 1, *options, status=130)
    assert set(planned) == {load_config(preset).ppo}


def test_a_shared_setting_need_have_an_effect_in_only_one_variant():
    sweeps = [{"setting": "lidar.noise", "values": [0, 0.1]}]
    trials = plan(study({}, {"config": "vdn"}, {"config": "gnn"}, sweeps=sweeps), options={"ppo.clip": 0.1})
    assert len(trials) == 9 and trials[0].source.ppo.clip == 0.1


@pytest.mark.parametrize(
    ("given", "typed", "cause"),
    [
        (study({"train": {"seed": 5}}), {}, "variant 'a': seed would have no effect"),
        (study({}, train={"seed": 5}), {}, "seed would have no effect"),
        (study({}, {"train": {"network.hops": 3}}), {}, "variant 'b': network.hops would have no effect"),
        (study({}, {"policy": "teacher", "train": {"ppo.epochs": 3}}), {}, "teacher is not trained"),
        (study({"test": {"agents.grip": 1}}), {}, "agents.grip would have no effect"),
        (study({"test": {"reward.energy": 1}}), {}, "the paper's reward"),
        (study({}, sweeps=[{"setting": "agents.grip", "values": [1]}]), {}, "agents.grip would have no effect"),
        (study({"sweeps": False}, sweeps=[{"setting": "drag", "values": [0.1]}]), {}, "sweeps: false"),
        (study({}, {"config": "mappo"}), {"options": {"network.hops": 3}}, "network.hops would have no effect"),
        (study({}, {"config": "mappo"}), {"options": {"network.critic": "state"}}, "critic sets the variants"),
        (study({}, {"train": {"ppo.clip": 0.1}}), {"options": {"learner": "dagger"}}, "ppo.clip would have no"),
        (study({}, {"train": {"task.payload.mass": 1}}), {"options": {"task.payload.density": 9}}, "mass sets the"),
        (study({"test": {"lidar.noise": 0.1}}), {"options": {"task.lidar.noise": 0}}, "the `test` of 'a'"),
        (study({}, {"train": {"task": "floor"}}), {"task": "paper"}, "--task sets the variants 'a' and 'b' apart"),
    ],
)
def test_what_would_be_ignored_is_refused(given, typed, cause):
    with pytest.raises(InputError, match=cause):
        plan(given, **typed)
