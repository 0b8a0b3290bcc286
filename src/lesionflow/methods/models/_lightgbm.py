"""LightGBM's settings, for the stack and for recursive elimination."""


def lightgbm_settings(classes: int) -> dict[str, object]:
    task = {"objective": "multiclass", "num_class": classes} if classes > 2 else {}
    return {"objective": "binary", "num_threads": 1, "force_col_wise": True, "verbose": -1, **task}
