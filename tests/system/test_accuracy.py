from support import new_study


def test_fusion_holds_from_busi_to_breast(real_data, tmp_path):
    study = new_study(tmp_path, None, real_data / "breast-lesions-usg", busi=real_data / "busi")
    headline = study.run("fusion")["recipes"]["fusion"]["headline"]
    assert (headline["source"], headline["n"]) == ("outside", 252)
    assert headline["auc"] >= 0.86
