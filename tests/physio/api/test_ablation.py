from qoelab import physio


def test_ablation_identifies_the_band_and_the_electrode(eeg_features, quick_options):
    sets = {"slow": "delta,theta", "left": ["o1", "P3"]}
    result = physio.ablate(eeg_features, sets=sets, alone=True, **quick_options)
    assert set(result.losses.query("matters")["removed"]) == {"beta", "O1", "occipital", "left"}
    assert result.losses.query("kind == 'electrode'").set_index("removed")["alone"].idxmax() == "O1"
    assert "scalp_1" in result.figures
    assert result.to_html().count("<figure") >= 5


def test_effect_on_the_heart_is_found_only_with_the_ecg(tmp_path, quick_options):
    study = physio.simulate(tmp_path, subjects=8, clips=15, seconds=15, rate=100, effect="heart", size=0.6)
    assert not physio.evaluate(study.trials, channels="O1", **quick_options).findings["above_chance"]
    result = physio.ablate(study.trials, channels="O1", signals="eeg,ecg,breathing", **quick_options)
    assert result.losses.query("matters and kind == 'signal'")["removed"].tolist() == ["ecg"]
