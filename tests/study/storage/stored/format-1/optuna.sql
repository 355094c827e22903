BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('v3.2.0.a');
CREATE TABLE studies (
	study_id INTEGER NOT NULL, 
	study_name VARCHAR(512) NOT NULL, 
	PRIMARY KEY (study_id)
);
INSERT INTO "studies" VALUES(1,'flowers');
CREATE TABLE study_directions (
	study_direction_id INTEGER NOT NULL, 
	direction VARCHAR(8) NOT NULL, 
	study_id INTEGER NOT NULL, 
	objective INTEGER NOT NULL, 
	PRIMARY KEY (study_direction_id), 
	UNIQUE (study_id, objective), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "study_directions" VALUES(1,'MINIMIZE',1,0);
CREATE TABLE study_system_attributes (
	study_system_attribute_id INTEGER NOT NULL, 
	study_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (study_system_attribute_id), 
	UNIQUE (study_id, "key"), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "study_system_attributes" VALUES(1,1,'study:metric_names','["epochs_to_target"]');
INSERT INTO "study_system_attributes" VALUES(2,1,'quickstudy:question','{"yardstick": {"seed": 0, "target": 0.9, "metric": "accuracy", "seeds": 2, "precision": "auto", "max_epochs": 40}, "space": {"values": {"model": {"choices": ["mlp", "perceptron"], "low": 0, "high": 0}, "optimizer": {"choices": ["adam", "adamw", "rmsprop", "sgd", "nesterov", "muon"], "low": 0, "high": 0}, "batch_size": {"choices": [64], "low": 0, "high": 0}, "width": {"choices": [8], "low": 0, "high": 0}}, "rates": {"adam": {"choices": [], "low": 0.0001, "high": 0.3}, "adamw": {"choices": [], "low": 0.0001, "high": 0.3}, "rmsprop": {"choices": [], "low": 5e-05, "high": 0.15}, "sgd": {"choices": [], "low": 0.002, "high": 5.0}, "nesterov": {"choices": [], "low": 0.0005, "high": 1.5}, "muon": {"choices": [], "low": 0.001, "high": 1.0}}, "no_muon": []}, "fingerprint": "8467a8a236f66a37", "networks": {}, "given": {"data": "flowers.csv", "label": "kind", "width": "8", "seeds": 2, "max_epochs": 40, "trials": 3}, "data": {"samples": 60, "classes": {"a": 30, "b": 30}, "shape": [4], "splits": {"train": 36, "validation": 12, "test": 12}, "epoch_size": 36, "baseline": 0.5, "small_validation": true, "columns": [{"name": "length", "fate": "number"}, {"name": "width", "fate": "number"}, {"name": "soil", "fate": "text, 2 categories"}, {"name": "kind", "fate": "label"}], "notes": ["The validation set has only 12 samples, too few to tell close settings apart: an accuracy near 90% is uncertain by about 17 points."]}, "in_memory": false, "versions": {"quickstudy": "0.1.0", "torch": "2.13.0+cpu", "lightning": "2.6.6", "optuna": "5.1.0", "mlflow": "3.19.0", "numpy": "2.4.6", "python": "3.11.7"}}');
INSERT INTO "study_system_attributes" VALUES(3,1,'quickstudy:uid','"7b875105111d46e1bfb77ddd492ef748"');
INSERT INTO "study_system_attributes" VALUES(4,1,'quickstudy:run:winner 1','{"params": {"model": "mlp", "optimizer": "muon", "lr": 0.02, "batch_size": 64, "width": 8}, "runs": [{"seed": 4, "outcome": "reached", "value": 5.0, "stopped": 5.0, "trained": 5.0, "accuracy": 0.9166666667, "validation_kinds": {}, "whole_epochs": 5, "test_accuracy": 0.8333333333333334, "test_kinds": {}, "curve": [[1.0, 0.63556, 0.83333], [2.0, 0.61091, 0.83333], [3.0, 0.59165, 0.83333], [4.0, 0.57712, 0.83333], [5.0, 0.56431, 0.91667]]}, {"seed": 5, "outcome": "reached", "value": 21.0, "stopped": 21.0, "trained": 21.0, "accuracy": 0.9166666667, "validation_kinds": {}, "whole_epochs": 21, "test_accuracy": 0.75, "test_kinds": {}, "curve": [[1.0, 0.75482, 0.41667], [2.0, 0.7258, 0.5], [3.0, 0.69829, 0.5], [4.0, 0.67315, 0.5], [5.0, 0.65056, 0.58333], [6.0, 0.62972, 0.58333], [7.0, 0.61133, 0.58333], [8.0, 0.59382, 0.58333], [9.0, 0.57564, 0.58333], [10.0, 0.55863, 0.58333], [11.0, 0.54255, 0.58333], [12.0, 0.52704, 0.58333], [13.0, 0.51247, 0.58333], [14.0, 0.49867, 0.66667], [15.0, 0.48542, 0.66667], [16.0, 0.4724, 0.66667], [17.0, 0.45978, 0.66667], [18.0, 0.44789, 0.66667], [19.0, 0.43654, 0.75], [20.0, 0.42584, 0.83333], [21.0, 0.4155, 0.91667]]}], "error": null, "curve": [[1.0, 0.69519, 0.625], [2.0, 0.66835, 0.66667], [3.0, 0.64497, 0.66667], [4.0, 0.62514, 0.66667], [5.0, 0.60743, 0.75], [6.0, 0.62972, 0.58333], [7.0, 0.61133, 0.58333], [8.0, 0.59382, 0.58333], [9.0, 0.57564, 0.58333], [10.0, 0.55863, 0.58333], [11.0, 0.54255, 0.58333], [12.0, 0.52704, 0.58333], [13.0, 0.51247, 0.58333], [14.0, 0.49867, 0.66667], [15.0, 0.48542, 0.66667], [16.0, 0.4724, 0.66667], [17.0, 0.45978, 0.66667], [18.0, 0.44789, 0.66667], [19.0, 0.43654, 0.75], [20.0, 0.42584, 0.83333], [21.0, 0.4155, 0.91667]], "started": 1799102427.8445947, "seconds": 0.29849733599985484, "stepping": 0.08127391499965597, "device": "cpu", "precision": "float32"}');
INSERT INTO "study_system_attributes" VALUES(5,1,'quickstudy:answer','{"trials": 3, "trial": 1, "finalists": {}, "final": {"params": {"model": "mlp", "optimizer": "muon", "lr": 0.02, "batch_size": 64, "width": 8}, "runs": [{"seed": 4, "outcome": "reached", "value": 5.0, "stopped": 5.0, "trained": 5.0, "accuracy": 0.9166666667, "validation_kinds": {}, "whole_epochs": 5, "test_accuracy": 0.8333333333333334, "test_kinds": {}, "curve": [[1.0, 0.63556, 0.83333], [2.0, 0.61091, 0.83333], [3.0, 0.59165, 0.83333], [4.0, 0.57712, 0.83333], [5.0, 0.56431, 0.91667]]}, {"seed": 5, "outcome": "reached", "value": 21.0, "stopped": 21.0, "trained": 21.0, "accuracy": 0.9166666667, "validation_kinds": {}, "whole_epochs": 21, "test_accuracy": 0.75, "test_kinds": {}, "curve": [[1.0, 0.75482, 0.41667], [2.0, 0.7258, 0.5], [3.0, 0.69829, 0.5], [4.0, 0.67315, 0.5], [5.0, 0.65056, 0.58333], [6.0, 0.62972, 0.58333], [7.0, 0.61133, 0.58333], [8.0, 0.59382, 0.58333], [9.0, 0.57564, 0.58333], [10.0, 0.55863, 0.58333], [11.0, 0.54255, 0.58333], [12.0, 0.52704, 0.58333], [13.0, 0.51247, 0.58333], [14.0, 0.49867, 0.66667], [15.0, 0.48542, 0.66667], [16.0, 0.4724, 0.66667], [17.0, 0.45978, 0.66667], [18.0, 0.44789, 0.66667], [19.0, 0.43654, 0.75], [20.0, 0.42584, 0.83333], [21.0, 0.4155, 0.91667]]}], "error": null, "curve": [[1.0, 0.69519, 0.625], [2.0, 0.66835, 0.66667], [3.0, 0.64497, 0.66667], [4.0, 0.62514, 0.66667], [5.0, 0.60743, 0.75], [6.0, 0.62972, 0.58333], [7.0, 0.61133, 0.58333], [8.0, 0.59382, 0.58333], [9.0, 0.57564, 0.58333], [10.0, 0.55863, 0.58333], [11.0, 0.54255, 0.58333], [12.0, 0.52704, 0.58333], [13.0, 0.51247, 0.58333], [14.0, 0.49867, 0.66667], [15.0, 0.48542, 0.66667], [16.0, 0.4724, 0.66667], [17.0, 0.45978, 0.66667], [18.0, 0.44789, 0.66667], [19.0, 0.43654, 0.75], [20.0, 0.42584, 0.83333], [21.0, 0.4155, 0.91667]], "started": 1799102427.8445947, "seconds": 0.29849733599985484, "stepping": 0.08127391499965597, "device": "cpu", "precision": "float32"}, "model": {"epochs": 24.0, "validation_accuracy": 1.0, "test_accuracy": 1.0, "test_interval": [0.7574992425007574, 0.9999999999999998], "test_kinds": {}, "confusion": [[6, 0], [0, 6]], "mistakes": [], "seconds": 0.9529943710003863, "stepping": 0.5099700240025413, "uri": "models:/m-155df956f95e483abceac23d20acfeb8"}}');
INSERT INTO "study_system_attributes" VALUES(6,1,'dashboard:note_str:0','"**Quickstudy''s summary**\n\n```text\nWinner of 3 trials: mlp, muon, lr 0.02, batch size 64, width 8 (trial 1)\n  Epochs        13 to 90% accuracy (95% interval over seeds 0 to 115)\n  Reached       2 of 2 seeds\n  Seconds       0.041 of training for a seed, 0.3 for the whole run, on cpu in float32\n  Test accuracy 79.2%\n  Saved model   100.0% on test, 95% interval 75.7% to 100.0%, after 24 epochs;\n  models:/m-155df956f95e483abceac23d20acfeb8\n  Repeat it     quickstudy train flowers.csv --label kind --seeds 2 --max-epochs 40 --model mlp --optimizer muon --lr 0.02 --batch-size 64 --width 8 --first-seed 4\nAdvice: With 2 seeds a trial, luck can pick the winner. Use more.\n  quickstudy search flowers.csv --label kind --width 8 --seeds 10 --max-epochs 40 --trials 3 --name flowers-10-seeds\nAdvice: The validation set is small: each of its 12 samples moves accuracy by 8.3 points, so the answer may\n  depend on the split. Add data if you can, or see whether the answer holds on another split.\n  quickstudy search flowers.csv --label kind --width 8 --seeds 2 --max-epochs 40 --trials 3 --seed 1 --name flowers-seed-1\n```"');
INSERT INTO "study_system_attributes" VALUES(7,1,'dashboard:note_ver','1');
INSERT INTO "study_system_attributes" VALUES(8,1,'artifacts:def13cf9-7fb0-5868-afa8-164a7e4c7448','"{\"artifact_id\": \"def13cf9-7fb0-5868-afa8-164a7e4c7448\", \"filename\": \"report.html\", \"mimetype\": \"text/html\", \"encoding\": null}"');
CREATE TABLE study_user_attributes (
	study_user_attribute_id INTEGER NOT NULL, 
	study_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (study_user_attribute_id), 
	UNIQUE (study_id, "key"), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "study_user_attributes" VALUES(1,1,'format_version','1');
INSERT INTO "study_user_attributes" VALUES(2,1,'mlflow_run_id','"987d2a8e737c41b48e5bced74921a51c"');
INSERT INTO "study_user_attributes" VALUES(3,1,'winner','{"trial": 1, "params": {"model": "mlp", "optimizer": "muon", "lr": 0.02, "batch_size": 64, "width": 8}, "epochs": 13.0, "interval": [0.0, 114.64963788939755]}');
INSERT INTO "study_user_attributes" VALUES(4,1,'model_uri','"models:/m-155df956f95e483abceac23d20acfeb8"');
CREATE TABLE trial_heartbeats (
	trial_heartbeat_id INTEGER NOT NULL, 
	trial_id INTEGER NOT NULL, 
	heartbeat DATETIME NOT NULL, 
	PRIMARY KEY (trial_heartbeat_id), 
	UNIQUE (trial_id), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
CREATE TABLE trial_intermediate_values (
	trial_intermediate_value_id INTEGER NOT NULL, 
	trial_id INTEGER NOT NULL, 
	step INTEGER NOT NULL, 
	intermediate_value FLOAT, 
	intermediate_value_type VARCHAR(7) NOT NULL, 
	PRIMARY KEY (trial_intermediate_value_id), 
	UNIQUE (trial_id, step), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
CREATE TABLE trial_params (
	param_id INTEGER NOT NULL, 
	trial_id INTEGER, 
	param_name VARCHAR(512), 
	param_value FLOAT, 
	distribution_json TEXT, 
	PRIMARY KEY (param_id), 
	UNIQUE (trial_id, param_name), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_params" VALUES(1,1,'model',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": ["mlp", "perceptron"]}}');
INSERT INTO "trial_params" VALUES(2,1,'optimizer',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": ["adam", "adamw", "rmsprop", "sgd", "nesterov", "muon"]}}');
INSERT INTO "trial_params" VALUES(3,1,'lr',0.001,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 5e-05, "high": 5.0, "log": true}}');
INSERT INTO "trial_params" VALUES(4,1,'batch_size',64.0,'{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 64, "high": 64}}');
INSERT INTO "trial_params" VALUES(5,1,'width',8.0,'{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 8, "high": 8}}');
INSERT INTO "trial_params" VALUES(6,2,'model',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": ["mlp", "perceptron"]}}');
INSERT INTO "trial_params" VALUES(7,2,'optimizer',5.0,'{"name": "CategoricalDistribution", "attributes": {"choices": ["adam", "adamw", "rmsprop", "sgd", "nesterov", "muon"]}}');
INSERT INTO "trial_params" VALUES(8,2,'lr',0.02,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 5e-05, "high": 5.0, "log": true}}');
INSERT INTO "trial_params" VALUES(9,2,'batch_size',64.0,'{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 64, "high": 64}}');
INSERT INTO "trial_params" VALUES(10,2,'width',8.0,'{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 8, "high": 8}}');
INSERT INTO "trial_params" VALUES(11,3,'model',1.0,'{"name": "CategoricalDistribution", "attributes": {"choices": ["mlp", "perceptron"]}}');
INSERT INTO "trial_params" VALUES(12,3,'optimizer',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": ["adam", "adamw", "rmsprop", "sgd", "nesterov", "muon"]}}');
INSERT INTO "trial_params" VALUES(13,3,'lr',0.001,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 5e-05, "high": 5.0, "log": true}}');
INSERT INTO "trial_params" VALUES(14,3,'batch_size',64.0,'{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 64, "high": 64}}');
INSERT INTO "trial_params" VALUES(15,3,'width',8.0,'{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 8, "high": 8}}');
CREATE TABLE trial_system_attributes (
	trial_system_attribute_id INTEGER NOT NULL, 
	trial_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (trial_system_attribute_id), 
	UNIQUE (trial_id, "key"), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_system_attributes" VALUES(1,1,'quickstudy:trial','{"model": "mlp", "optimizer": "adam", "lr": 0.001, "batch_size": 64, "width": 8}');
INSERT INTO "trial_system_attributes" VALUES(2,1,'quickstudy:result','{"params": {"model": "mlp", "optimizer": "adam", "lr": 0.001, "batch_size": 64, "width": 8}, "runs": [{"seed": 0, "outcome": "out_of_epochs", "value": 57.77777777777778, "stopped": 40.0, "trained": 40.0, "accuracy": 0.5}, {"seed": 1, "outcome": "out_of_epochs", "value": 57.77777777777778, "stopped": 40.0, "trained": 40.0, "accuracy": 0.5}], "curve": [[1.0, 0.84249, 0.375], [2.0, 0.83773, 0.375], [3.0, 0.83297, 0.33333], [4.0, 0.82825, 0.375], [5.0, 0.82357, 0.375], [6.0, 0.81898, 0.375], [7.0, 0.81445, 0.375], [8.0, 0.80998, 0.375], [9.0, 0.80569, 0.41667], [10.0, 0.80149, 0.5], [11.0, 0.79731, 0.5], [12.0, 0.79319, 0.5], [13.0, 0.78914, 0.5], [14.0, 0.78512, 0.5], [15.0, 0.7811, 0.5], [16.0, 0.77711, 0.5], [17.0, 0.77328, 0.45833], [18.0, 0.76957, 0.45833], [19.0, 0.7659, 0.41667], [20.0, 0.7623, 0.41667], [21.0, 0.75874, 0.41667], [22.0, 0.75523, 0.41667], [23.0, 0.75176, 0.41667], [24.0, 0.74833, 0.41667], [25.0, 0.74494, 0.45833], [26.0, 0.74164, 0.45833], [27.0, 0.73844, 0.45833], [28.0, 0.73527, 0.45833], [29.0, 0.73221, 0.45833], [30.0, 0.72935, 0.45833], [31.0, 0.72663, 0.45833], [32.0, 0.72394, 0.45833], [33.0, 0.72128, 0.45833], [34.0, 0.71868, 0.45833], [35.0, 0.71614, 0.45833], [36.0, 0.71366, 0.45833], [37.0, 0.71128, 0.45833], [38.0, 0.70893, 0.45833], [39.0, 0.70664, 0.45833], [40.0, 0.70438, 0.45833]], "started": 1799102419.768215, "seconds": 0.5072208890001093, "stepping": 0.21282515949997105, "device": "cpu", "precision": "float32"}');
INSERT INTO "trial_system_attributes" VALUES(3,2,'quickstudy:trial','{"model": "mlp", "optimizer": "muon", "lr": 0.02, "batch_size": 64, "width": 8}');
INSERT INTO "trial_system_attributes" VALUES(4,2,'quickstudy:result','{"params": {"model": "mlp", "optimizer": "muon", "lr": 0.02, "batch_size": 64, "width": 8}, "runs": [{"seed": 0, "outcome": "reached", "value": 7.0, "stopped": 7.0, "trained": 7.0, "accuracy": 0.9166666667}, {"seed": 1, "outcome": "out_of_epochs", "value": 42.96296296444444, "stopped": 40.0, "trained": 40.0, "accuracy": 0.8333333333}], "curve": [[1.0, 0.84249, 0.5], [2.0, 0.80842, 0.41667], [3.0, 0.77766, 0.45833], [4.0, 0.74925, 0.45833], [5.0, 0.72602, 0.5], [6.0, 0.70947, 0.54167], [7.0, 0.69628, 0.66667], [8.0, 0.7535, 0.41667], [9.0, 0.74037, 0.41667], [10.0, 0.7279, 0.33333], [11.0, 0.71798, 0.41667], [12.0, 0.70967, 0.66667], [13.0, 0.7026, 0.75], [14.0, 0.69664, 0.83333], [15.0, 0.69225, 0.83333], [16.0, 0.68951, 0.83333], [17.0, 0.68738, 0.83333], [18.0, 0.68515, 0.83333], [19.0, 0.68283, 0.83333], [20.0, 0.68042, 0.83333], [21.0, 0.67792, 0.83333], [22.0, 0.67536, 0.66667], [23.0, 0.67276, 0.75], [24.0, 0.6701, 0.58333], [25.0, 0.66742, 0.58333], [26.0, 0.6648, 0.58333], [27.0, 0.66205, 0.58333], [28.0, 0.65906, 0.58333], [29.0, 0.65583, 0.66667], [30.0, 0.65242, 0.66667], [31.0, 0.64901, 0.75], [32.0, 0.64529, 0.75], [33.0, 0.64135, 0.66667], [34.0, 0.63747, 0.66667], [35.0, 0.63341, 0.66667], [36.0, 0.6292, 0.66667], [37.0, 0.62489, 0.66667], [38.0, 0.62049, 0.66667], [39.0, 0.61584, 0.66667], [40.0, 0.61122, 0.66667]], "started": 1799102426.6832952, "seconds": 0.46258516299985786, "stepping": 0.16284014549955828, "device": "cpu", "precision": "float32"}');
INSERT INTO "trial_system_attributes" VALUES(5,3,'quickstudy:trial','{"model": "perceptron", "optimizer": "adam", "lr": 0.001, "batch_size": 64, "width": 8}');
INSERT INTO "trial_system_attributes" VALUES(6,3,'quickstudy:result','{"params": {"model": "perceptron", "optimizer": "adam", "lr": 0.001, "batch_size": 64, "width": 8}, "runs": [{"seed": 0, "outcome": "capped", "value": 38.0, "stopped": 38.0, "trained": 38.0, "accuracy": 0.5}, {"seed": 1, "outcome": "capped", "value": 38.0, "stopped": 38.0, "trained": 38.0, "accuracy": 0.1666666667}], "curve": [[1.0, 1.33237, 0.33333], [2.0, 1.33056, 0.33333], [3.0, 1.32875, 0.33333], [4.0, 1.32694, 0.33333], [5.0, 1.32514, 0.33333], [6.0, 1.32334, 0.33333], [7.0, 1.32155, 0.33333], [8.0, 1.31976, 0.33333], [9.0, 1.31798, 0.33333], [10.0, 1.3162, 0.33333], [11.0, 1.31442, 0.33333], [12.0, 1.31266, 0.29167], [13.0, 1.31089, 0.29167], [14.0, 1.30913, 0.29167], [15.0, 1.30737, 0.29167], [16.0, 1.30562, 0.29167], [17.0, 1.30387, 0.29167], [18.0, 1.30213, 0.29167], [19.0, 1.30039, 0.29167], [20.0, 1.29866, 0.29167], [21.0, 1.29693, 0.29167], [22.0, 1.2952, 0.29167], [23.0, 1.29347, 0.29167], [24.0, 1.29175, 0.29167], [25.0, 1.29003, 0.29167], [26.0, 1.28832, 0.29167], [27.0, 1.28661, 0.29167], [28.0, 1.2849, 0.29167], [29.0, 1.28319, 0.29167], [30.0, 1.28149, 0.29167], [31.0, 1.27979, 0.29167], [32.0, 1.27809, 0.29167], [33.0, 1.2764, 0.29167], [34.0, 1.27471, 0.29167], [35.0, 1.27302, 0.29167], [36.0, 1.27134, 0.29167], [37.0, 1.26966, 0.29167], [38.0, 1.26798, 0.29167]], "started": 1799102427.321426, "seconds": 0.3283031920000212, "stepping": 0.1264868609982841, "device": "cpu", "precision": "float32"}');
CREATE TABLE trial_user_attributes (
	trial_user_attribute_id INTEGER NOT NULL, 
	trial_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (trial_user_attribute_id), 
	UNIQUE (trial_id, "key"), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_user_attributes" VALUES(1,1,'outcome','"missed"');
INSERT INTO "trial_user_attributes" VALUES(2,1,'mlflow_run_id','"f06c1f2904eb40edb55026296da6116f"');
INSERT INTO "trial_user_attributes" VALUES(3,1,'reached','"0 of 2"');
INSERT INTO "trial_user_attributes" VALUES(4,2,'outcome','"missed"');
INSERT INTO "trial_user_attributes" VALUES(5,2,'mlflow_run_id','"311d45d6061d49aba3b4b72a419f9a92"');
INSERT INTO "trial_user_attributes" VALUES(6,2,'reached','"1 of 2"');
INSERT INTO "trial_user_attributes" VALUES(7,3,'outcome','"capped"');
INSERT INTO "trial_user_attributes" VALUES(8,3,'mlflow_run_id','"41076f829d234c69bcf67f498238d1bc"');
INSERT INTO "trial_user_attributes" VALUES(9,3,'reached','"0 of 2"');
INSERT INTO "trial_user_attributes" VALUES(10,3,'epochs_at_least','"38"');
CREATE TABLE trial_values (
	trial_value_id INTEGER NOT NULL, 
	trial_id INTEGER NOT NULL, 
	objective INTEGER NOT NULL, 
	value FLOAT, 
	value_type VARCHAR(7) NOT NULL, 
	PRIMARY KEY (trial_value_id), 
	UNIQUE (trial_id, objective), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_values" VALUES(1,1,0,5.7777777777777778569e+01,'FINITE');
INSERT INTO "trial_values" VALUES(2,2,0,2.4981481482222221758e+01,'FINITE');
CREATE TABLE trials (
	trial_id INTEGER NOT NULL, 
	number INTEGER, 
	study_id INTEGER, 
	state VARCHAR(8) NOT NULL, 
	datetime_start DATETIME, 
	datetime_complete DATETIME, 
	PRIMARY KEY (trial_id), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "trials" VALUES(1,0,1,'COMPLETE','2027-01-04 22:40:19.565704','2027-01-04 22:40:26.510709');
INSERT INTO "trials" VALUES(2,1,1,'COMPLETE','2027-01-04 22:40:26.610047','2027-01-04 22:40:27.171547');
INSERT INTO "trials" VALUES(3,2,1,'PRUNED','2027-01-04 22:40:27.240900','2027-01-04 22:40:27.725723');
CREATE TABLE version_info (
	version_info_id INTEGER NOT NULL, 
	schema_version INTEGER, 
	library_version VARCHAR(256), 
	PRIMARY KEY (version_info_id), 
	CHECK (version_info_id=1)
);
INSERT INTO "version_info" VALUES(1,12,'5.1.0');
CREATE UNIQUE INDEX ix_studies_study_name ON studies (study_name);
CREATE INDEX ix_trials_study_id ON trials (study_id);
COMMIT;
