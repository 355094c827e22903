import optuna


def test_faults_fail_only_their_trials_and_edits_change_nothing_stored(project):
    arguments = ("search", "iris", "--model", "project:Net", "--json", "--trial-timeout", 8)
    arguments += ("--param", "model.fault=ok,raise,hang", "--target", 0.8, "--max-epochs", 8)
    arguments += ("--seeds", 1, "--final-seeds", 2)
    result = project(*arguments).json
    trials = optuna.load_study(study_name="iris", storage=project.storage).trials
    states = {trial.params["model.fault"]: trial.state.name for trial in trials}
    assert states == {"ok": "COMPLETE", "raise": "FAIL", "hang": "FAIL"}
    assert result["best"]["params"] == {"model": "project:Net", "model.fault": "ok"}

    (project.path / "new.csv").write_text(
        "sepal_length,sepal_width,petal_length,petal_width\n5.1,3.5,1.4,0.2\n"
    )
    layers = project.path / "layers.py"
    layers.write_text(layers.read_text().replace("width, classes", "width, classes + 1"))
    refused = project(*arguments)
    assert refused.code == 2
    assert "layers.py" in refused.err
    assert project("predict", "iris", "new.csv", "--json").json[0]["label"] == "setosa"


def test_from_datasets_with_validation_every_second_epoch(project):
    (project.path / "source.py").write_text(
        "import lightning, project\n"
        "def get_data():\n"
        "    splits = project.create_dataset(160), project.create_dataset(60)\n"
        "    return lightning.LightningDataModule.from_datasets(*splits, batch_size=16)\n"
    )
    arguments = ("train", "source:get_data", "--model=project:Net", "--metric=val_acc", "--json")
    arguments += ("--param=trainer.check_val_every_n_epoch=2", "--target=0.7", "--seeds=2")
    assert all(epochs % 2 == 0 for epochs in project(*arguments).json["per_seed"])
